// Stands in the dispatcher, below autograd and autocast, and shows each op to the logger.
//
// That is where a dispatch mode stands, so both see the same ops. But PyTorch asks in many places
// whether there is a mode, and then takes a slower path. It never asks about this.

#include <ATen/Parallel.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <omp.h>
#include <pthread.h>
#include <time.h>

#include <atomic>

#include "copies.h"
#include "op.h"
#include "place.h"

#pragma weak omp_pause_resource_all

namespace tdbg {
namespace {

// These change only under the GIL. They are never freed, as Python may be gone by then.
std::atomic<bool> is_started{false};
const TdbgLogger *calls = nullptr;
PyObject *current_logger = nullptr;

// Turning off the key would not do: PyTorch puts back, in many places, the keys that it once saw.
thread_local bool is_in_op = false, is_away = false;

class InOp {
  public:
    InOp() { is_in_op = true; }
    InOp(const InOp &) = delete;
    ~InOp() { is_in_op = false; }

  private:
    Bypass spare_inner_ops_;
};

int64_t now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

bool is_tracing() {
    using Modes = c10::impl::TorchDispatchModeTLS;
    using Key = c10::impl::TorchDispatchModeKey;
    return Modes::stack_len() && (Modes::get_mode(Key::FAKE) || Modes::get_mode(Key::PROXY) ||
                                  Modes::get_mode(Key::FUNCTIONAL));
}

// What hides ops from a mode hides them from us too.
bool is_watching() {
    return is_started && !is_in_op && !is_away && !is_finalizing() && !is_tracing() &&
           !c10::impl::tls_is_dispatch_key_excluded(DispatchKey::Python);
}

// Other tensors may have kernels of their own for an op that is composite for plain ones.
bool are_plain(c10::DispatchKeySet keys) {
    return !(keys.has(DispatchKey::Sparse) || keys.has(DispatchKey::NestedTensor) ||
             keys.has(DispatchKey::Quantized) || keys.has(DispatchKey::Python));
}

// One op, from its start to its end. Unless the op is brief, it runs without the GIL.
class Visit {
  public:
    Visit(const c10::OperatorHandle &handle, c10::DispatchKeySet keys, torch::jit::Stack &stack)
        : handle_(handle), keys_(keys), stack_(stack) {}

    ~Visit() {
        if (!logger_) return;
        if (is_finalizing()) {
            call_.release(), logger_.release();
            return;
        }
        if (!gil_) gil_.emplace();
        call_.reset(), logger_.reset();
    }

    // False for an op whose parts are logged in its place. The caller runs that.
    bool run() {
        InOp in_op;
        if (!begin()) return false;
        while (!try_op()) {
            op_->put_arguments_back();
            begin();
        }
        if (call_) end();
        return true;
    }

  private:
    bool begin() {
        int64_t since = now();
        if (!gil_) gil_.emplace();
        call_.reset();
        bool is_logged = true;
        if (current_logger) try {
            logger_ = shared(current_logger);
            const Facts &facts = Facts::of(handle_.schema(), *calls, logger_.get());
            is_logged = !(facts.is_composite && are_plain(keys_));
            if (is_logged && !facts.is_ignored) {
                op_.emplace(Objects{handle_.schema(), facts, *calls, logger_.get()}, stack_);
                op_->since = since;
                call_ = owned(calls->begin(logger_.get(), &*op_));
            }
        } catch (const Raised &) {
            raise_in_program();
        } catch (const c10::Error &) {  // A tensor that cannot be described. Its op may yet run.
        }
        if (call_.get() == Py_None) call_.reset();
        if (!call_) logger_.reset();
        if (!call_ || !op_->is_brief()) gil_.reset();
        return is_logged;
    }

    bool try_op() {
        try {
            handle_.redispatchBoxed(keys_, &stack_);
            return true;
        } catch (const std::exception &error) {
            if (!call_ || !should_retry(error)) throw;
            return false;
        }
    }

    bool should_retry(const std::exception &error) {
        auto *own = dynamic_cast<const c10::Error *>(&error);
        bool is_oom = dynamic_cast<const c10::OutOfMemoryError *>(&error);
        std::string text = torch::processErrorMsg(own ? own->what_without_backtrace() : error.what());
        Gil gil;
        SetAside on_its_way;
        Owned answer(calls->fail(logger_.get(), &*op_, call_.get(), text.c_str(), is_oom));
        if (!answer) raise_in_program();
        return answer.get() == Py_True;
    }

    void end() {
        op_->since = now();
        op_->find_outputs();
        if (!gil_) gil_.emplace();
        Owned call = std::move(call_), logger = std::move(logger_);
        if (!Owned(calls->end(logger.get(), &*op_, call.get()))) raise_in_program();
    }

    const c10::OperatorHandle &handle_;
    c10::DispatchKeySet keys_;
    torch::jit::Stack &stack_;
    std::optional<Op> op_;
    std::optional<Gil> gil_;
    Owned logger_, call_;
};

void observe(const c10::OperatorHandle &handle, c10::DispatchKeySet keys, torch::jit::Stack *stack) {
    if (!is_watching() || !Visit(handle, keys, *stack).run()) handle.redispatchBoxed(keys, stack);
}

// For the summary kernel. A thread that runs no ops should not start a pool of its own.
void share_out(int count, void (*work)(void *, int), void *job) {
    auto some = [=](int64_t first, int64_t last) {
        for (int64_t at = first; at < last; at++) work(job, at);
    };
    if (!omp_pause_resource_all || !is_followed()) return some(0, count);
    at::parallel_for(0, count, 1, some);
}

// A forked child would wait for ever on OpenMP's threads, which only we may have started or need.
void end_pool() {
    if (omp_pause_resource_all) omp_pause_resource_all(omp_pause_soft);
}

PyObject *claim_key(PyObject *, PyObject *) {
    HANDLE_TH_ERRORS
    take_place<observe>();
    static int at_fork = pthread_atfork(end_pool, nullptr, nullptr);
    return PyBool_FromLong(at_fork == 0);
    END_HANDLE_TH_ERRORS
}

PyObject *start(PyObject *, PyObject *arguments) {
    PyObject *capsule, *logger;
    if (!PyArg_ParseTuple(arguments, "OO", &capsule, &logger)) return nullptr;
    auto *given = (const TdbgLogger *)PyCapsule_GetPointer(capsule, "tdbg.logger");
    if (!given) return nullptr;
    calls = given;
    Py_XSETREF(current_logger, Py_NewRef(logger));
    is_started = true;
    Py_RETURN_NONE;
}

PyObject *stop(PyObject *, PyObject *logger) {
    if (logger == current_logger) {
        is_started = false;
        Py_CLEAR(current_logger);
    }
    Py_RETURN_NONE;
}

PyObject *follow_thread(PyObject *, PyObject *given) {
    set_followed(given == Py_True);
    Py_RETURN_NONE;
}

PyObject *look_away(PyObject *, PyObject *given) {
    is_away = given == Py_True;
    Py_RETURN_NONE;
}

PyObject *sees_ops(PyObject *, PyObject *) {
    return PyBool_FromLong(is_followed() && is_watching());
}

PyObject *thread_pool(PyObject *, PyObject *) {
    return PyCapsule_New((void *)&share_out, "tdbg.thread_pool", nullptr);
}

PyObject *reader(PyObject *, PyObject *) {
    return PyCapsule_New((void *)&Op::READER, "tdbg.reader", nullptr);
}

PyMethodDef methods[] = {
    {"claim_key", claim_key, METH_NOARGS, "Take the observer's place in the dispatcher, for good."},
    {"start", start, METH_VARARGS, "Show the ops of followed threads to a logger."},
    {"stop", stop, METH_O, "Show no more to this logger."},
    {"follow_thread", follow_thread, METH_O, "Whether this thread's ops pass the observer."},
    {"look_away", look_away, METH_O, "Whether they do not, for now."},
    {"sees_ops", sees_ops, METH_NOARGS, "Whether an op here would be shown."},
    {"copy_of", copy_of, METH_VARARGS, "A copy of the tensor with this layout in a storage."},
    {"reader", reader, METH_NOARGS, "What the logger may ask of ops and tensors."},
    {"thread_pool", thread_pool, METH_NOARGS, "PyTorch's threads, for the summary kernel."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tdbg_observer", nullptr, -1, methods};

}  // namespace
}  // namespace tdbg

PyMODINIT_FUNC PyInit_tdbg_observer() { return PyModule_Create(&tdbg::definition); }
