#pragma once

#define PROP_VALUE_MAX 92

inline int __system_property_get(const char*, char*) { return 0; }
