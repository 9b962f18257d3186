"""CUDA source run on the CPU, through a C++ compiler and a header that stands in for CUDA's."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from typing import Any, ClassVar

import numpy as np

from oracles.backends.devices.host import Complaint, Launch, guard_for, with_dirty_locals
from oracles.backends.devices.nvcc import asks_for_fast_math, check_cuda

CUDA_HEADER = r"""
#define _XOPEN_SOURCE 700
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <ucontext.h>
#ifndef STACK_BYTES
#define STACK_BYTES (1 << 17)
#endif
#define __CUDA_ARCH__ 800
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(n)
#define alignas(n)
#define CUDART_INF __builtin_inf()
#define CUDART_INF_F __builtin_inff()
#define CUDART_NAN __builtin_nan("")
#define CUDART_NAN_F __builtin_nanf("")

#define UNARY(F) extern "C" { double F(double) noexcept; float F##f(float) noexcept; }
#define BINARY(F) extern "C" { double F(double, double) noexcept; \
  float F##f(float, float) noexcept; }
#define FAST(F) UNARY(F) static float __##F##f(float x) { return F##f(x); }
FAST(exp) FAST(exp10) FAST(log) FAST(log2) FAST(log10) FAST(sin) FAST(cos) FAST(tanh) UNARY(tan)
UNARY(exp2) UNARY(log1p) UNARY(sqrt) UNARY(erf) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc)
UNARY(round) UNARY(nearbyint) UNARY(rint) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh)
UNARY(cosh) UNARY(asinh) UNARY(acosh) UNARY(atanh) BINARY(pow) BINARY(fmod) BINARY(atan2)
// By NVIDIA's formula, which has no value for a base below zero. Its rounding is not copied.
static float __powf(float x, float y) { return exp2(y * log2(x)); }
#ifdef FAST_MATH
#define powf __powf
#endif
static double rsqrt(double x) { return 1 / sqrt(x); }
static float rsqrtf(float x) { return 1 / sqrtf(x); }
// As fmax and fmin do, these prefer a number to NaN.
template <class A, class B> auto max(A a, B b) { return b != b || a > b ? +a : +b; }
template <class A, class B> auto min(A a, B b) { return b != b || a < b ? +a : +b; }

#ifdef __FLT16_MAX__
typedef _Float16 half, __half;
struct half2 { half x, y; };
typedef half2 __half2;
static half2 make_half2(half x, half y) { return {x, y}; }
#define __float2half_rn(x) half(float(x))
#define __float2half(x) half(float(x))
#define __half2float(x) float(x)
#define __hgt(a, b) ((a) > (b))
#define __hlt(a, b) ((a) < (b))
#define HALF(F) static half h##F(half x) { return F##f(x); }
HALF(exp) HALF(exp2) HALF(exp10) HALF(log) HALF(log2) HALF(log10) HALF(sin) HALF(cos) HALF(sqrt)
HALF(rsqrt) HALF(floor) HALF(ceil) HALF(trunc) HALF(rint)
static half __habs(half x) { return fabsf(x); }
#endif

#define VECTORS(name, T) struct name##2 { T x, y; }; struct name##3 { T x, y, z; }; \
  struct name##4 { T x, y, z, w; }; static name##2 make_##name##2(T x, T y) { return {x, y}; } \
  static name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  static name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(short, short) VECTORS(ushort, unsigned short) VECTORS(char, signed char)
VECTORS(uchar, unsigned char) VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
static uint3 threadIdx, blockIdx, blockDim, gridDim;

// Each thread of a block is a fiber, which runs until it has to wait for others.
namespace cpu {
enum State { READY, AT_WARP, AT_BARRIER, DONE };
static jmp_buf scheduler, fibers[1024];
static char stacks[1024][STACK_BYTES];
static State states[1024];
static uint64_t offered[1024], shuffled[1024];
static unsigned me, count, made;
static void (*kernel)(void**), **args;
// Unlike swapcontext, this makes no system call.
static void pass(jmp_buf from, jmp_buf to) { if (!_setjmp(from)) _longjmp(to, 1); }
static void wait(State state) { states[me] = state; pass(fibers[me], scheduler); }
static void live() { for (;;) wait(DONE), kernel(args); }
static void make_fiber() {
  static ucontext_t first;
  getcontext(&first);
  first.uc_stack.ss_sp = stacks[me = made++], first.uc_stack.ss_size = sizeof *stacks;
  makecontext(&first, live, 0);
  if (!_setjmp(scheduler)) setcontext(&first);
}
// A race may be harmless in one order of threads. So the odd ones go down and then the even ones
// up, which has the first thread in the middle, and every other block takes the opposite order.
static bool reversed;
static unsigned in_turn(unsigned at, unsigned all) {
  if (reversed) at = all - 1 - at;
  return at < all / 2 ? all / 2 * 2 - 1 - 2 * at : 2 * (at - all / 2);
}
static void become(unsigned t) {
  threadIdx = {(me = t) % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
}
template <class T> T shuffle(T value, int from, int width) {
  __builtin_memcpy(&offered[me], &value, sizeof value);
  wait(AT_WARP);
  if (0 <= from && from < width)
    __builtin_memcpy(&value, &shuffled[me / width * width + from], sizeof value);
  return value;
}
// Whether any thread of the warp has reached a barrier.
static bool run_warp(unsigned first) {
  for (bool again = true, waits = false;; ) {
    again = waits = false;
    for (unsigned lane = 0, t; lane < 32; lane++) {
      if ((t = first + in_turn(lane, 32)) >= count) continue;
      if (states[t] == READY) become(t), pass(scheduler, fibers[t]);
      if (states[t] == AT_WARP) states[t] = READY, again = true;
      waits |= states[t] == AT_BARRIER;
    }
    __builtin_memcpy(shuffled + first, offered + first, 32 * sizeof *offered);
    if (!again) return waits;
  }
}
static void run_block() {
  while (made < count) make_fiber();
  for (unsigned t = 0; t < count; t++) states[t] = READY;
  for (bool waits = true; waits;) {
    waits = false;
    for (unsigned w = 0, all = (count + 31) / 32; w < all; w++)
      waits |= run_warp(32 * in_turn(w, all));
    for (unsigned t = 0; t < count; t++) if (states[t] == AT_BARRIER) states[t] = READY;
  }
}
// A GPU loads and stores a vector at once, at a multiple of its size. Its buffers all start at one.
extern "C" { int misaligned; }
template <class V, class T> V* vector(T* buffer, long long at) {
  misaligned |= at * sizeof(T) % (sizeof(V) < 16 ? sizeof(V) : 16) != 0;
  return (V*)(buffer + at);
}
// Shared memory holds anything when a block starts. Each array has its own byte, and a guard.
extern "C" { int shared_overrun; }
static struct { char *guard, *end; } shared[64];
static int arrays;
static void share(void* start, void* guard, void* end) {
  for (int at = 0; at < arrays; at++) if (shared[at].guard == guard) return;
  if (arrays == 64) return;
  __builtin_memset(start, 91 + arrays % 32, (char*)end - (char*)start);
  shared[arrays++] = {(char*)guard, (char*)end};
}
static long long dynamic_bytes;
static void share_dynamic(void* start) {
  share(start, (char*)start + dynamic_bytes, (char*)start + dynamic_bytes + 2048);
}
static void check_shared() {
  for (; arrays; arrays--)
    for (char* at = shared[arrays - 1].guard; at < shared[arrays - 1].end; at++)
      shared_overrun |= *at != 91 + (arrays - 1) % 32;
}
struct Arg { void* at; template <class T> operator T() { return *(T*)at; } };
static void launch_all(void (*function)(void**), void** given, uint3* sizes, int waits) {
  kernel = function, args = given, gridDim = sizes[0], blockDim = sizes[1];
  count = blockDim.x * blockDim.y * blockDim.z, arrays = 0;
  for (unsigned b = 0; b < gridDim.x * gridDim.y * gridDim.z; b++) {
    blockIdx = {b % gridDim.x, b / gridDim.x % gridDim.y, b / gridDim.x / gridDim.y};
    reversed = b % 2;
    if (waits) run_block();
    else for (unsigned t = 0; t < count; t++) become(in_turn(t, count)), kernel(args);
    check_shared();
  }
}
// Whether it divided an integer by zero, which stops a CPU and no GPU.
extern "C" int launch(void (*function)(void**), void** given, uint3* sizes, int waits) {
  static sigjmp_buf out;
  struct sigaction leave = {}, before;
  leave.sa_handler = [](int) { siglongjmp(out, 1); };
  sigaction(SIGFPE, &leave, &before);
  int divided = sigsetjmp(out, 1);
  if (!divided) launch_all(function, given, sizes, waits);
  sigaction(SIGFPE, &before, 0);
  return divided;
}
}
#define __syncthreads() cpu::wait(cpu::AT_BARRIER)
#define __syncwarp(...) cpu::wait(cpu::AT_WARP)
#define __activemask() ~0u
#define __shfl_sync(mask, x, lane, width) cpu::shuffle(x, (lane) % (width), width)
#define __shfl_up_sync(mask, x, by, width) cpu::shuffle(x, cpu::me % (width) - (by), width)
#define __shfl_down_sync(mask, x, by, width) cpu::shuffle(x, cpu::me % (width) + (by), width)
#define __shfl_xor_sync(mask, x, by, width) cpu::shuffle(x, cpu::me % (width) ^ (by), width)
"""


def find_cpp_compiler() -> str | None:
    return shutil.which("g++") or shutil.which("clang++")


class CudaOnCpu:
    name, is_hardware = "CUDA source compiled for the CPU", False
    # A launch of more would take seconds.
    MOST_FIBERS = 1 << 20
    GUARD_BYTES, MOST_DYNAMIC_BYTES = 1 << 14, 96 << 10
    # By the header's flag for each.
    FAULTS: ClassVar = {
        "misaligned": "A vector's address is not aligned",
        "shared_overrun": "Invalid write past the end of shared memory",
    }

    def __init__(self) -> None:
        if not find_cpp_compiler():
            raise OSError("there is no g++ or clang++")

    def compile(self, source: str) -> Launch:
        text = re.sub(r"#include.*", "", with_dirty_locals(source))
        # TVM marks as volatile the shared memory that a warp uses in lockstep, with no barrier.
        text = re.sub(r"(?m)^ *\(\(volatile .*;$", r"__syncwarp(); \g<0> __syncwarp();", text)
        # A local array may well be kept in registers.
        for name in set(re.findall(r"(?:__restrict__|__shared__ .*) (\w+)", text)):
            # Shared arrays that are merged into one are each cast out of it.
            access = rf"\*\((\w+[24])\*\)\(({name}|\(\([\w ]+\*\){name}\)) \+ "
            text = re.sub(access, r"*cpu::vector<\1>(\2, ", text)
        sized = r"\1 \2[1 << 17]; cpu::share_dynamic(\2);"
        text = re.sub(r"extern (__shared__ .*) (\w+)\[\];", sized, text)
        guarded = r"\1 \2[\3 + 256]; cpu::share(\2, \2 + \3, \2 + \3 + 256);"
        text = re.sub(r"(__shared__ .*) (\w+)\[(\d+)\];", guarded, text)
        waits, dynamic = {}, set()
        head = r'extern "C" __global__ void (?:\S+ +)?(\w+)\((.*)\) \{\n'
        for name, params, body in re.findall(head + r"((?s:.*?))^\}", text, re.M):
            waits[name] = bool(re.search("__sync|__shfl", body))
            count = params.count(",") + bool(params)
            call = f"{name}({', '.join(f'cpu::Arg{{a[{at}]}}' for at in range(count))});"
            if "share_dynamic" in body:
                dynamic.add(name)
                call = f"cpu::dynamic_bytes = *(long long*)a[{count}]; {call}"
            text += f'extern "C" void call_{name}(void** a) {{ {call} }}\n'
        most_threads = {
            name: int(most)
            for most, name in re.findall(r"__launch_bounds__\((\d+).*?\) (\w+)", text)
        }
        with tempfile.TemporaryDirectory() as folder:
            flags = ["-std=c++17", "-w", "-pipe", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-x", "c++"]
            flags += ["-DFAST_MATH"] * asks_for_fast_math()
            flags += os.environ.get("CUDA_ON_CPU_FLAGS", "").split()
            command = [str(find_cpp_compiler()), *flags, "-", "-o", f"{folder}/kernels.so"]
            done = subprocess.run(command, input=CUDA_HEADER + text, text=True, capture_output=True)
            if done.returncode:
                # Only NVIDIA's compiler can tell invalid source from a gap in the header above.
                check_cuda(source)
                error = done.stderr.partition("error: ")[2].split("\n")[0]
                raise Complaint("device lacks", f"part of CUDA: {error}")
            library = ctypes.CDLL(f"{folder}/kernels.so")

        def launch(name: str, args: list[Any], grid: list[int], block: list[int]) -> None:
            if np.prod(block) > 1024 or block[2] > 64 or max(grid[1:]) > 65535:
                raise Complaint("invalid launch", f"no CUDA device can launch {grid} x {block}")
            if np.prod(block) > most_threads.get(name, 1024):
                raise Complaint("invalid launch", "a block has more threads than its launch bounds")
            if waits[name] and np.prod(grid) * np.prod(block) > self.MOST_FIBERS:
                raise Complaint("device lacks", "the speed for so many threads")
            if name in dynamic and args[-1] > self.MOST_DYNAMIC_BYTES:
                raise Complaint("device lacks", "so much shared memory")
            # On copies with a guard behind them: an overrun would damage the heap, by chance.
            buffers = {id(x): x for x in args if isinstance(x, np.ndarray)}
            guards = {at: guard_for(nth, self.GUARD_BYTES) for nth, at in enumerate(buffers)}
            copies = {at: np.concatenate([x, guards[at]]) for at, x in buffers.items()}
            values = [np.array(copies[id(x)].ctypes.data if id(x) in copies else x) for x in args]
            pointers = (ctypes.c_void_p * len(values))(*(x.ctypes.data for x in values))
            sizes = (ctypes.c_uint * 6)(*grid, *block)
            if library.launch(library[f"call_{name}"], pointers, sizes, waits[name]):
                raise Complaint("device lacks", "a GPU's way past an integer division by zero")
            seen = [x for x in self.FAULTS if ctypes.c_int.in_dll(library, x).value]
            for flag in seen:
                ctypes.c_int.in_dll(library, flag).value = 0
            if seen:
                raise Complaint("overrun", f"{self.FAULTS[seen[0]]}, in {name}")
            for at, buffer in buffers.items():
                buffer[:] = copies[at][: buffer.size]
                if (copies[at][buffer.size :] != guards[at]).any():
                    raise Complaint("overrun", f"Invalid write past a buffer's end, in {name}")

        return launch
