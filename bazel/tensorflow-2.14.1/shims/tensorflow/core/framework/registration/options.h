// TensorFlow's own build expands this from options.h.tpl. The option is off by default.
#pragma once
#define TF_OPTION_REGISTRATION_V2() 0
