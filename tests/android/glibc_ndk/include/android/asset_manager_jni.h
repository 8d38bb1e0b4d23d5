#include <android/asset_manager.h>
