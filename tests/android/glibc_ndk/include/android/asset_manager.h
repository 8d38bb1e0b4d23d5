#pragma once

#include <sys/types.h>

struct AAsset;
struct AAssetDir;
struct AAssetManager;
enum { AASSET_MODE_RANDOM = 1, AASSET_MODE_STREAMING };

AAsset* AAssetManager_open(AAssetManager*, const char*, int);
AAssetDir* AAssetManager_openDir(AAssetManager*, const char*);
const char* AAssetDir_getNextFileName(AAssetDir*);
void AAssetDir_close(AAssetDir*);
int AAsset_read(AAsset*, void*, size_t);
off64_t AAsset_seek64(AAsset*, off64_t, int);
off64_t AAsset_getLength64(AAsset*);
const void* AAsset_getBuffer(AAsset*);
int AAsset_openFileDescriptor64(AAsset*, off64_t*, off64_t*);
void AAsset_close(AAsset*);
