// A library of custom ops for ONNX Runtime in any language, which serves any plugin:
//
//   options.add_session_config_entry("tabi.plugin", "./libkernels.so")
//   options.add_session_config_entry("tabi.domain", "com.mine")
//   options.register_custom_ops_library("./libonnxruntime_ops.so")
//
// Repeat that for each plugin.

#define ORT_API_MANUAL_INIT
#include <tabi/engines/onnxruntime.hpp>

extern "C" TABI_PLUGIN_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                        const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "ONNX Runtime is older than this library");
  Ort::InitApi(api);
  try {
    const Ort::ConstSessionOptions entries(options);
    const tabi::Module kernels = tabi::Module::load(entries.GetConfigEntry("tabi.plugin")).value();
    tabi::register_onnxruntime_ops(options, kernels, entries.GetConfigEntry("tabi.domain")).value();
    return nullptr;
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_FAIL, error.what());
  }
}
