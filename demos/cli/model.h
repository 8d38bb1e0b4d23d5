/* Runs a .pb or a .kiln through opkiln.h, with inputs and outputs by name. */
#ifndef OPKILN_DEMO_MODEL_H
#define OPKILN_DEMO_MODEL_H

#include "demo/options.h"
#include "tensorflow/c/c_api.h"

/* Whether the library has opkiln.h. */
int model_is_offered(void);
void model_open(const char* path, int threads);
/* Gives a stage that names no inputs, or no outputs, all those of its signature. */
void model_fill_in(Stage* stage);
TF_DataType model_input_type(const Stage* stage, const char* name);
void model_run(const Stage* stage, TF_Tensor** inputs, TF_Tensor** outputs);
void model_reset(void);
void model_load_state(const char* path);
void model_save_state(const char* path);
void model_close(void);

#endif
