#include "ricci/ops.h"

#include <optional>

#include "dispatch/standard/copies.h"
#include "dispatch/standard/formulas.h"
#include "dispatch/vendor/cublas.h"

namespace ricci::ops {
namespace {

/// They are never destroyed: users' implementations may belong to an interpreter that has gone by then.
std::vector<Operator>& registry() {
  static auto& operators = *new std::vector<Operator>();
  return operators;
}

const Operator& standard(std::string_view declaration, Formula (*write)(DefWriter&),
                         const std::optional<Implementation>& preferred = {}) {
  const auto formula_for = [write, name = declaration.substr(0, declaration.find('('))](const CallLayout& layout) {
    DefWriter def(name, layout);
    return write(def);
  };
  const Operator& op =
      *new Operator(declaration, [=](const CallLayout& layout) { return formula_for(layout).infer(layout); });
  if (preferred) op.add(*preferred);
  op.add({"ricci", "", FormulaPreparer{formula_for}});
  registry().push_back(op);
  return op;
}

}  // namespace

const Operator& add = standard("add(tensor a, any b, number alpha = none)", formulas::add);
const Operator& mul = standard("mul(tensor a, any b)", formulas::mul);
const Operator& cast = standard("cast(tensor x, dtype dtype)", formulas::cast);
const Operator& cat =
    standard("cat(tensor[] tensors, int dim = 0)", formulas::cat, {{"memcpy", "cpu", prepare_cat_by_memcpy}});
const Operator& relu = standard("relu(tensor x)", formulas::relu);
const Operator& gelu = standard("gelu(tensor x, none|tanh approximate = none)", formulas::gelu);
const Operator& silu = standard("silu(tensor x)", formulas::silu);
const Operator& swiglu = standard("swiglu(tensor gate, tensor up)", formulas::swiglu);
const Operator& softmax = standard("softmax(tensor x, int dim = -1)", formulas::softmax);
const Operator& causal_softmax = standard("causal_softmax(tensor x)", formulas::causal_softmax);
const Operator& layer_norm =
    standard("layer_norm(tensor x, tensor weight = none, tensor bias = none, number eps = 1e-5)", formulas::layer_norm);
const Operator& rms_norm = standard("rms_norm(tensor x, tensor weight = none, number eps = none)", formulas::rms_norm);
const Operator& add_rms_norm = standard(
    "add_rms_norm(tensor x, tensor residual, tensor weight = none, number eps = none)", formulas::add_rms_norm);
const Operator& cross_entropy =
    standard("cross_entropy(tensor logits, tensor target, number ignore_index = -100, mean|sum|none reduction = mean)",
             formulas::cross_entropy);
const Operator& rotary_embedding =
    standard("rotary_embedding(tensor x, tensor cos, tensor sin, tensor positions = none, bool interleaved = false)",
             formulas::rotary_embedding);
const Operator& embedding = standard("embedding(tensor ids, tensor weight)", formulas::embedding);
const Operator& reshape_and_cache =
    standard("reshape_and_cache(tensor key, tensor value, tensor! key_cache, tensor! value_cache, tensor slots)",
             formulas::reshape_and_cache);
const Operator& gemm = standard(
    "gemm(tensor a, tensor b, tensor c = none, number alpha = none, number beta = none, bool trans_a = false, "
    "bool trans_b = false)",
    formulas::gemm, {{"cublaslt", "cuda", prepare_cublas_gemm}});
const Operator& linear = standard("linear(tensor x, tensor weight, tensor bias = none)", formulas::linear,
                                  {{"cublaslt", "cuda", prepare_cublas_linear}});
const Operator& conv2d = standard(
    "conv2d(tensor x, tensor weight, tensor bias = none, pair stride = 1, pair padding = 0, pair dilation = 1, "
    "int groups = 1)",
    formulas::conv2d);
const Operator& attention =
    standard("attention(tensor query, tensor key, tensor value, bool is_causal = false, float scale = none)",
             formulas::attention);

const std::vector<Operator>& all() { return registry(); }

}  // namespace ricci::ops
