// The methods of org.opkiln.Native. The Java side checks every size and owns every handle.
#include <jni.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/api/opkiln.h"
#include "tensorflow/c/tf_tstring.h"

#define NATIVE(result, name) extern "C" JNIEXPORT result JNICALL Java_org_opkiln_Native_##name

namespace {

constexpr size_t kAlignment = 64;

template <typename T>
T* Pointer(jlong handle) {
  return reinterpret_cast<T*>(static_cast<uintptr_t>(handle));
}

jlong Handle(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Text goes to Java as bytes, since Android aborts on a string that is not modified UTF-8.
jbyteArray NewBytes(JNIEnv* env, const char* data, size_t size) {
  const jbyteArray bytes = env->NewByteArray(size);
  if (bytes) env->SetByteArrayRegion(bytes, 0, size, reinterpret_cast<const jbyte*>(data));
  return bytes;
}

// Frees the status. If it is a failure, the method `thrower` of Native raises it.
void Finish(JNIEnv* env, jclass native, TF_Status* status, const char* thrower) {
  if (TF_GetCode(status) != TF_OK) {
    const jmethodID method = env->GetStaticMethodID(native, thrower, "(I[B)V");
    const jbyteArray message = method ? NewBytes(env, TF_Message(status), strlen(TF_Message(status))) : nullptr;
    if (message) env->CallStaticVoidMethod(native, method, static_cast<jint>(TF_GetCode(status)), message);
  }
  TF_DeleteStatus(status);
}

// As in Native.java. The inputs of signature n are the list 2n, and its outputs 2n + 1.
enum { kState = -1, kReadState = -1, kWriteState = -2, kReset = -3 };

const OpkilnPort* Port(jlong model, int list, int index) {
  if (list == kState) return OpkilnModelState(Pointer<OpkilnModel>(model), index);
  const OpkilnSignature* signature = OpkilnModelSignature(Pointer<OpkilnModel>(model), list / 2);
  if (list % 2) return index < signature->output_count ? signature->outputs + index : nullptr;
  return index < signature->input_count ? signature->inputs + index : nullptr;
}

void Call(OpkilnModel* model, int what, TF_Tensor** tensors, TF_Status* status) {
  if (what == kReadState) return OpkilnModelReadState(model, tensors, status);
  if (what == kWriteState) return OpkilnModelWriteState(model, tensors, status);
  if (what == kReset) return OpkilnModelReset(model, status);
  const OpkilnSignature* signature = OpkilnModelSignature(model, what);
  OpkilnModelRunSignature(model, signature->name, tensors, tensors + signature->input_count, status);
}

TF_TString* StringAt(jlong tensor, int index) {
  return static_cast<TF_TString*>(TF_TensorData(Pointer<TF_Tensor>(tensor))) + index;
}

void FreeNumbers(void* data, size_t, void*) { free(data); }

void FreeStrings(void* data, size_t size, void*) {
  for (size_t i = 0; i < size / sizeof(TF_TString); ++i) TF_StringDealloc(static_cast<TF_TString*>(data) + i);
  free(data);
}

}  // namespace

// The bytes are a model, or a path that ends in a zero.
NATIVE(jlong, open)(JNIEnv* env, jclass native, jbyteArray bytes, jboolean is_path, jint threads) {
  const jsize size = env->GetArrayLength(bytes);
  jbyte* data = env->GetByteArrayElements(bytes, nullptr);
  if (!data) return 0;
  TF_Status* status = TF_NewStatus();
  OpkilnModel* model = is_path ? OpkilnModelOpen(reinterpret_cast<char*>(data), threads, status)
                               : OpkilnModelOpenBytes(data, size, threads, status);
  env->ReleaseByteArrayElements(bytes, data, JNI_ABORT);
  Finish(env, native, status, "failToOpen");
  return Handle(model);
}

NATIVE(jlong, openPart)(JNIEnv* env, jclass native, jint descriptor, jlong offset, jlong size, jint threads) {
  TF_Status* status = TF_NewStatus();
  OpkilnModel* model = OpkilnModelOpenPart(descriptor, offset, size, threads, status);
  Finish(env, native, status, "failToOpen");
  return Handle(model);
}

NATIVE(void, close)(JNIEnv*, jclass, jlong model) { OpkilnModelClose(Pointer<OpkilnModel>(model)); }

NATIVE(jbyteArray, signatureName)(JNIEnv* env, jclass, jlong model, jint index) {
  const OpkilnSignature* signature = OpkilnModelSignature(Pointer<OpkilnModel>(model), index);
  return signature ? NewBytes(env, signature->name, strlen(signature->name)) : nullptr;
}

NATIVE(jbyteArray, portName)(JNIEnv* env, jclass, jlong model, jint list, jint index) {
  const OpkilnPort* port = Port(model, list, index);
  return port ? NewBytes(env, port->name, strlen(port->name)) : nullptr;
}

NATIVE(jlong, portForm)(JNIEnv*, jclass, jlong model, jint list, jint index, jint part) {
  const OpkilnPort* port = Port(model, list, index);
  if (part >= 0) return port->shape[part];
  return part == -1 ? port->rank : port->dtype;
}

NATIVE(void, run)(JNIEnv* env, jclass native, jlong model, jint what, jlongArray tensors) {
  const int count = env->GetArrayLength(tensors);
  jlong* handles = env->GetLongArrayElements(tensors, nullptr);
  if (!handles) return;
  TF_Tensor** pointers = new TF_Tensor*[count];
  for (int i = 0; i < count; ++i) pointers[i] = Pointer<TF_Tensor>(handles[i]);
  TF_Status* status = TF_NewStatus();
  Call(Pointer<OpkilnModel>(model), what, pointers, status);
  for (int i = 0; i < count; ++i) handles[i] = Handle(pointers[i]);
  delete[] pointers;
  env->ReleaseLongArrayElements(tensors, handles, 0);
  Finish(env, native, status, "failToRun");
}

NATIVE(jbyteArray, saveState)(JNIEnv* env, jclass native, jlong model) {
  TF_Status* status = TF_NewStatus();
  TF_Buffer* saved = OpkilnModelSaveState(Pointer<OpkilnModel>(model), status);
  const jbyteArray bytes = saved ? NewBytes(env, static_cast<const char*>(saved->data), saved->length) : nullptr;
  TF_DeleteBuffer(saved);
  Finish(env, native, status, "failToRun");
  return bytes;
}

NATIVE(void, restoreState)(JNIEnv* env, jclass native, jlong model, jbyteArray bytes) {
  const jsize size = env->GetArrayLength(bytes);
  jbyte* data = env->GetByteArrayElements(bytes, nullptr);
  if (!data) return;
  TF_Status* status = TF_NewStatus();
  OpkilnModelRestoreState(Pointer<OpkilnModel>(model), data, size, status);
  env->ReleaseByteArrayElements(bytes, data, JNI_ABORT);
  Finish(env, native, status, "failToRun");
}

NATIVE(jlong, allocate)(JNIEnv* env, jclass, jint type, jlongArray shape, jint count) {
  const TF_DataType dtype = static_cast<TF_DataType>(type);
  const bool strings = dtype == TF_STRING;
  const uint64_t size = static_cast<uint64_t>(count) * (strings ? sizeof(TF_TString) : TF_DataTypeSize(dtype));
  void* data;
  if (size > INT32_MAX || posix_memalign(&data, kAlignment, size + kAlignment)) return 0;
  for (int i = 0; strings && i < count; ++i) TF_StringInit(static_cast<TF_TString*>(data) + i);
  // Tensor.java allows no greater rank.
  int64_t dims[254];
  const int rank = env->GetArrayLength(shape);
  env->GetLongArrayRegion(shape, 0, rank, reinterpret_cast<jlong*>(dims));
  return Handle(TF_NewTensor(dtype, dims, rank, data, size, strings ? FreeStrings : FreeNumbers, nullptr));
}

NATIVE(void, delete)(JNIEnv*, jclass, jlong tensor) { TF_DeleteTensor(Pointer<TF_Tensor>(tensor)); }

NATIVE(jlong, form)(JNIEnv*, jclass, jlong handle, jint part) {
  const TF_Tensor* tensor = Pointer<TF_Tensor>(handle);
  if (part >= 0) return TF_Dim(tensor, part);
  return part == -1 ? TF_NumDims(tensor) : TF_TensorType(tensor);
}

NATIVE(jobject, data)(JNIEnv* env, jclass, jlong tensor, jint size) {
  return env->NewDirectByteBuffer(TF_TensorData(Pointer<TF_Tensor>(tensor)), size);
}

NATIVE(void, setString)(JNIEnv* env, jclass, jlong tensor, jint index, jbyteArray bytes) {
  const jsize size = env->GetArrayLength(bytes);
  jbyte* data = env->GetByteArrayElements(bytes, nullptr);
  if (!data) return;
  TF_StringCopy(StringAt(tensor, index), reinterpret_cast<char*>(data), size);
  env->ReleaseByteArrayElements(bytes, data, JNI_ABORT);
}

NATIVE(jbyteArray, getString)(JNIEnv* env, jclass, jlong tensor, jint index) {
  const TF_TString* text = StringAt(tensor, index);
  return NewBytes(env, TF_StringGetDataPointer(text), TF_StringGetSize(text));
}
