"""Times the OpenCL kernels, Eigen and CLBlast on the same shapes."""

from benchmarks.gpu.cases import Axis, Conv, MatMul
from benchmarks.gpu.programs import HERE, Programs
from opkiln.workshop import Workshop

SHAPES: dict[str, MatMul | Conv] = {
    "MatMul 256x256x256": MatMul(256, 256, 256),
    "MatMul 1024x1024x1024": MatMul(1024, 1024, 1024),
    "MatMul 1024x1024x1024, both transposed": MatMul(1024, 1024, 1024, True, True),
    "MatMul 197x768x1000": MatMul(197, 768, 1000),
    "MatMul 1x2048x1000": MatMul(1, 2048, 1000),
    "Conv2D 3x3, 56x56x64 to 64": Conv(Axis(56, 3), Axis(56, 3), 64, 64),
    "Conv2D 1x1, 14x14x512 to 512": Conv(Axis(14, 1), Axis(14, 1), 512, 512),
    "Conv2D 7x7 stride 2, 224x224x3 to 64": Conv(Axis(224, 7, 2), Axis(224, 7, 2), 3, 64),
}


def measure(shop: Workshop, shapes: dict[str, MatMul | Conv] = SHAPES) -> dict[str, dict[str, float]]:
    """GFLOP for each CPU second, by shape and implementation. CLBlast is timed on MatMul only."""
    programs = Programs(shop)
    program = programs.program(HERE / "speed.cc", clblast=True)
    lines = programs.run(program, list(shapes.values()), mounts=[shop.mount("clblast", "/clblast")])
    timings = [map(float, line.split()[1:]) for line in lines if line.startswith("seconds ")]
    return {
        name: {
            label: 2 * case.multiply_adds / seconds / 1e9
            for label, seconds in zip(("opkiln", "Eigen", "CLBlast"), row, strict=True)
            if seconds
        }
        for (name, case), row in zip(shapes.items(), timings, strict=True)
    }
