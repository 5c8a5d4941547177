// serve MODEL.ktm: four threads run one model, each in a context of its own, sharing its weights.
// The model has one input and one output, both float32.
#include <kerntune/runtime.h>

#include <future>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

static void check(kt_status status) {
  std::unique_ptr<kt_failure, decltype(&kt_status_free)> owner(status, kt_status_free);
  if (status) throw std::runtime_error(kt_status_message(status));
}

static float answer(const kt_model *model, float value) {
  kt_context *context;
  check(kt_context_create(model, &context));
  std::unique_ptr<kt_context, decltype(&kt_context_free)> owner(context, kt_context_free);
  const kt_tensor_info *in = kt_model_input(model, 0), *out = kt_model_output(model, 0);
  std::vector<float> x(in->bytes / sizeof(float), value), y(out->bytes / sizeof(float));
  check(kt_context_set_threads(context, 1));
  check(kt_context_bind_input_named(context, in->name, x.data(), in->bytes));
  check(kt_context_bind_output_named(context, out->name, y.data(), out->bytes));
  check(kt_context_run(context));
  return y.at(0);
}

int main(int count, char **words) try {
  if (count != 2) throw std::runtime_error("usage: serve MODEL.ktm");
  kt_model *model;
  check(kt_model_load_file(words[1], nullptr, &model));
  std::unique_ptr<kt_model, decltype(&kt_model_free)> owner(model, kt_model_free);
  std::vector<std::future<float>> answers;
  for (float value : {0.0F, 1.0F, 2.0F, 3.0F}) {
    answers.push_back(std::async(std::launch::async, answer, model, value));
  }
  for (auto &each : answers) std::cout << each.get() << '\n';
} catch (const std::exception &failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
