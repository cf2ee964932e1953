// The op with ONNX Runtime's own C++ API.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
#include <onnxruntime_lite_custom_op.h>

#include "work.hpp"

namespace {

struct Scale {
  Scale(const OrtApi* /*api*/, const OrtKernelInfo* info)
      : factor(Ort::ConstKernelInfo(info).GetAttribute<float>("factor")) {}

  // NOLINTNEXTLINE(*-function-const): the library takes no other
  Ort::Status Compute(const Ort::Custom::Tensor<float>& x, Ort::Custom::Tensor<float>& y) {
    if (x.Shape().size() != 2 || x.Shape()[1] != 4)
      return {"expected [batch, 4]", ORT_INVALID_ARGUMENT};
    scale_into(x.Data(), x.NumberOfElement(), factor, y.Allocate(x.Shape()));
    return Ort::Status(nullptr);
  }

  static Ort::Status InferOutputShape(Ort::ShapeInferContext& context) {
    return context.SetOutputShape(0, context.GetInputShape(0));
  }

  float factor;
};

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static const OrtCustomOp* op =
      Ort::Custom::CreateLiteCustomOp<Scale>("scale", "CPUExecutionProvider");
  static Ort::CustomOpDomain& domain = *new Ort::CustomOpDomain("by_hand");
  domain.Add(op);
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
