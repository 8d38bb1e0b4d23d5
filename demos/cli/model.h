/* Runs a .pb or a .kiln through opkiln.h, with inputs and outputs by name. */
#ifndef OPKILN_DEMO_MODEL_H
#define OPKILN_DEMO_MODEL_H

#include "tensorflow/c/c_api.h"

void model_open(const char* path, int threads);
TF_DataType model_input_type(const char* name);
void model_run(const char** input_names, TF_Tensor** inputs, int input_count, const char** output_names,
               TF_Tensor** outputs, int output_count);
void model_close(void);

#endif
