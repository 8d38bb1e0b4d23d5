import json


def test_doctor_tells_ready_builds_from_the_others(project):
    project.write("recipes/good.yaml", "schema: 1\ntensorflow: 2.14.1\ntargets: [linux-armv7]\nops: [Relu]\n")
    project.write("recipes/typo.yaml", "schema: 1\ntensorflow: 2.14.1\ntargets: [linux-arm7]\n")
    with project.start("doctor", "--json", "--engine", "bubblewrap") as child:
        report = json.loads(child.communicate()[0])
    machine = {finding["subject"]: finding["ok"] for finding in report["machine"]}
    assert machine["engine"]
    ready = all(machine.values())  # The cache's disk may be short of space.
    good, typo = report["builds"]
    assert (good["subject"], good["ok"], child.returncode) == ("good/linux-armv7", ready, 0 if ready else 3)
    assert (typo["ok"], typo["mend"]) == (False, 'did you mean "linux-armv7"?')


def test_doctor_exits_3_and_gives_the_mend_when_no_job_can_run(project, tmp_path):
    arguments = ["doctor", "--recipe", "classifier", "--offline", "--engine", "bubblewrap"]
    done = project.run(*arguments, status=3, env={"OPKILN_CACHE": tmp_path / "empty"})
    assert "NO  engine" in done.stdout
    assert "opkiln vendor" in done.stdout
    assert "ok  classifier" not in done.stdout
