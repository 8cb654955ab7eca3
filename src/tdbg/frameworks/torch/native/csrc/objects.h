// An op's arguments and results as Python objects.
#pragma once

#include <torch/csrc/Device.h>
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/tensor_memoryformats.h>

#include "facts.h"

// Its header would double the time to compile.
namespace torch::jit {
TORCH_PYTHON_API pybind11::object toPyObject(c10::IValue value);
}

namespace tdbg {

using c10::IValue;

// A Python number that PyTorch has put into a tensor.
inline IValue number_in(const at::Tensor &tensor) {
    const void *data = tensor.is_cpu() ? tensor.const_data_ptr() : nullptr;
    switch (data ? tensor.scalar_type() : at::ScalarType::Undefined) {
        case at::kDouble: return *(const double *)data;
        case at::kLong: return *(const int64_t *)data;
        case at::kBool: return *(const bool *)data;
        case at::kComplexDouble: return *(const c10::complex<double> *)data;
        case at::kUInt64: return (double)*(const uint64_t *)data;
        default: return IValue();
    }
}

class Objects {
  public:
    enum Form { ENCODED, PYTHON, RESULT };

    const c10::FunctionSchema &schema;
    const Facts &facts;
    const TdbgLogger &calls;
    PyObject *logger;

    // The positional ones, then a dict or None.
    Owned encoded(c10::ArrayRef<IValue> given) const {
        Owned items = positional(given, ENCODED, 1), others = named(given, ENCODED);
        PyObject *last = others ? others.release() : Py_NewRef(Py_None);
        PyTuple_SET_ITEM(items.get(), PyTuple_GET_SIZE(items.get()) - 1, last);
        return items;
    }

    Owned arguments(c10::ArrayRef<IValue> given) const {
        Owned items = positional(given, PYTHON, 0), others = named(given, PYTHON);
        if (!others) others = owned(PyDict_New());
        return owned(PyTuple_Pack(2, items.get(), others.get()));
    }

    Owned result(c10::ArrayRef<IValue> returned) const {
        if (returned.empty()) return shared(Py_None);
        return returned.size() == 1 ? convert(returned[0], {}, RESULT) : tuple(returned, {}, RESULT);
    }

    // A tensor that has a Python object can no longer be given a subclass, as a Parameter is.
    Owned wrap(const at::Tensor &tensor, bool is_output) const {
        using c10::DispatchKey;
        if (!(is_output && facts.may_become_subclass) || tensor.key_set().has(DispatchKey::Python)) {
            return owned(THPVariable_Wrap(tensor));
        }
        c10::impl::ExcludeDispatchKeyGuard past_modes(DispatchKey::Python);
        return owned(THPVariable_Wrap(tensor.tensor_data()));
    }

  private:
    bool is_default(c10::ArrayRef<IValue> given, size_t at) const {
        const auto &fallback = schema.arguments()[at].default_value();
        return fallback && !given[at].isTensor() && *fallback == given[at];
    }

    // As for a dispatch mode, what has its default value at the end is left out.
    Owned positional(c10::ArrayRef<IValue> given, Form form, size_t spare) const {
        size_t count = facts.positional;
        while (count && is_default(given, count - 1)) count--;
        Owned items = owned(PyTuple_New(count + spare));
        for (size_t at = 0; at < count; at++) {
            PyTuple_SET_ITEM(items.get(), at, convert(given[at], facts.arguments[at], form).release());
        }
        return items;
    }

    Owned named(c10::ArrayRef<IValue> given, Form form) const {
        Owned items;
        for (size_t at = facts.positional; at < given.size(); at++) {
            if (is_default(given, at)) continue;
            if (!items) items = owned(PyDict_New());
            Owned value = convert(given[at], facts.arguments[at], form);
            const char *name = schema.arguments()[at].name().c_str();
            if (PyDict_SetItemString(items.get(), name, value.get()) < 0) throw Raised();
        }
        return items;
    }

    Owned tuple(c10::ArrayRef<IValue> values, Argument argument, Form form) const {
        Owned items = owned(PyTuple_New(values.size()));
        for (size_t at = 0; at < values.size(); at++) {
            PyTuple_SET_ITEM(items.get(), at, convert(values[at], argument, form).release());
        }
        return items;
    }

    Owned convert(const IValue &value, Argument argument, Form form) const {
        if (value.isTensor()) {
            const at::Tensor &tensor = value.toTensor();
            if (!tensor.defined()) return shared(Py_None);
            if (form != RESULT && tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
                return convert(number_in(tensor), {}, form);
            }
            if (form != ENCODED) return wrap(tensor, form == RESULT);
            return shared(argument.is_read ? calls.input_mark : calls.output_mark);
        }
        if (value.isNone()) return shared(Py_None);
        if (value.isDouble()) return owned(PyFloat_FromDouble(value.toDouble()));
        if (value.isBool()) return shared(value.toBool() ? Py_True : Py_False);
        if (value.isList()) return tuple(value.toListRef(), argument, form);
        if (form == PYTHON && value.isCustomClass()) {  // such as the group of a collective
            return owned(torch::jit::toPyObject(value).release().ptr());
        }
        Owned other = constant(value, argument.type);
        if (!other) return value.isInt() ? owned(PyLong_FromLongLong(value.toInt())) : shared(Py_Ellipsis);
        return form == ENCODED ? owned(calls.constant(logger, other.get())) : std::move(other);
    }

    static Owned constant(const IValue &value, c10::TypeKind type) {
        if (value.isDevice()) return owned(THPDevice_New(value.toDevice()));
        if (value.isGenerator()) return owned(THPGenerator_Wrap(value.toGenerator()));
        if (value.isString()) {
            const std::string &text = value.toStringRef();
            return owned(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
        }
        if (value.isComplexDouble()) {
            auto number = value.toComplexDouble();
            return owned(PyComplex_FromDoubles(number.real(), number.imag()));
        }
        if (!value.isInt()) return nullptr;
        switch (type) {
            case c10::TypeKind::ScalarTypeType:
                return shared((PyObject *)torch::getTHPDtype(value.toScalarType()));
            case c10::TypeKind::LayoutType:
                return shared((PyObject *)torch::getTHPLayout(value.toLayout()));
            case c10::TypeKind::MemoryFormatType:
                return shared(torch::utils::getTHPMemoryFormat(value.toMemoryFormat()));
            default: return nullptr;
        }
    }
};

}  // namespace tdbg
