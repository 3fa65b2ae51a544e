// nvcc: -lcuda
// Like fixed_ptx, with the rarer state that a checkpoint must hold: calls through pointers from two places,
// lanes that wait for each other inside those, a vote at a barrier, a carry, registers of 16 and 128 bits and
// of equal names, a child that has yet to run, and managed memory that an earlier launch changed.
#include <cuda.h>

#include <cstdio>

static const char PTX[] = R"(
.version 8.3
.target sm_75
.address_size 64

.extern .func (.param .b64 buffer) __cudaCDP2GetParameterBufferV2(
    .param .b64 kernel, .param .align 4 .b8 grid[12], .param .align 4 .b8 block[12], .param .b32 shared);
.extern .func (.param .b32 status) __cudaCDP2LaunchDeviceV2(.param .b64 buffer, .param .b64 stream);

.visible .entry twice(.param .u64 words)
{
    .reg .u32 %word;
    .reg .u64 %address;
    ld.param.u64 %address, [words];
    mov.u32 %word, %tid.x;
    mad.wide.u32 %address, %word, 4, %address;
    ld.global.u32 %word, [%address];
    mad.lo.u32 %word, %word, 2, 1;
    st.global.u32 [%address], %word;
}

.func (.reg .u32 %sum) swap(.reg .u32 %own)
{
    .reg .u32 %votes;
    .reg .pred %large;
    shfl.sync.bfly.b32 %sum, %own, 1, 31, -1;
    setp.gt.u32 %large, %sum, 40;
    barrier.red.popc.u32 %votes, 0, %large;
    mad.lo.u32 %sum, %votes, %own, %sum;
}

.func (.reg .u32 %sum) deeper(.reg .u32 %own)
{
    .reg .u64 %wide;
    mul.wide.u32 %wide, %own, 0x9e3779b9;
    call (%sum), swap, (%own);
    shr.u64 %wide, %wide, 29;
    {
        .reg .u32 %own;
        cvt.u32.u64 %own, %wide;
        add.u32 %sum, %sum, %own;
    }
    ret;
}

.visible .entry mix(.param .u64 words)
{
    .reg .u32 %t, %low, %high, %value, %kept;
    .reg .s16 %short;
    .reg .u64 %address, %function, %a, %b;
    .reg .b128 %quad;
    .reg .v2 .u32 %pair;
    .reg .pred %odd, %third;

    ld.param.u64 %a, [words];
    mov.u32 %t, %tid.x;
    mad.lo.u32 %low, %ctaid.x, 40, %t;
    mad.wide.u32 %address, %low, 4, %a;
    setp.ne.u32 %odd, %low, 0;
    @%odd bra LAUNCHED;
    {
        .param .b64 kernel, buffer, stream;
        .param .align 4 .b8 grid[12], block[12];
        .param .b32 shared, status;
        mov.u64 %function, twice;
        st.param.b64 [kernel], %function;
        st.param.b32 [grid], 1; st.param.b32 [grid+4], 1; st.param.b32 [grid+8], 1;
        st.param.b32 [block], 50; st.param.b32 [block+4], 1; st.param.b32 [block+8], 1;
        st.param.b32 [shared], 0;
        call (buffer), __cudaCDP2GetParameterBufferV2, (kernel, grid, block, shared);
        ld.param.b64 %b, [buffer];
        st.u64 [%b], %a;
        st.param.b64 [stream], 0;
        call (status), __cudaCDP2LaunchDeviceV2, (buffer, stream);
    }
LAUNCHED:
    ld.global.u32 %kept, [%address];
    mul.wide.u32 %a, %t, 0x7feb352d;
    not.b64 %b, %a;
    mov.b128 %quad, {%a, %b};
    cvt.s16.u32 %short, %t;
    neg.s16 %short, %short;
    mov.v2.u32 %pair, {%t, %kept};
    rem.u32 %low, %t, 3;
    setp.eq.u32 %third, %low, 0;
    selp.u64 %function, swap, deeper, %third;
    and.b32 %low, %t, 1;
    setp.eq.u32 %odd, %low, 1;
    TYPE: .callprototype (.reg .u32 _) _ (.reg .u32 _);
    @%odd bra ODD;
    call (%value), %function, (%t), TYPE;
    bra JOIN;
ODD:
    mul.lo.u32 %high, %t, 7;
    call (%value), %function, (%high), TYPE;
    xor.b32 %value, %value, %high;
JOIN:
    add.cc.u32 %low, %t, 0xfffffff0;
    @%third add.u32 %value, %value, %pair.y;
    addc.u32 %value, %value, %pair.x;
    mov.b128 {%a, %b}, %quad;
    mad.lo.u64 %a, %a, 3, %b;
    mov.b64 {%low, %high}, %a;
    mad.lo.u32 %value, %low, %high, %value;
    cvt.s32.s16 %low, %short;
    mad.lo.u32 %value, %value, 5, %low;
    st.global.u32 [%address], %value;
}
)";

constexpr unsigned BLOCKS = 2, THREADS = 40;

int main() {
    CUcontext context;
    CUmodule module;
    CUfunction twice, mix;
    CUdeviceptr words, freed;
    void *arguments[] = {&words};
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuModuleLoadData(&module, PTX) || cuModuleGetFunction(&twice, module, "twice") ||
        cuModuleGetFunction(&mix, module, "mix") || cuMemAlloc(&freed, 4096) || cuMemsetD8(freed, 1, 4096) ||
        cuMemFree(freed) || cuMemAlloc(&freed, 256) || cuMemsetD8(freed, 2, 256) ||
        cuMemAllocManaged(&words, 4 * BLOCKS * THREADS, CU_MEM_ATTACH_GLOBAL))
        return puts("a call failed"), 1;
    unsigned *values = (unsigned *)words, sum = 0;
    for (unsigned i = 0; i < BLOCKS * THREADS; i++) values[i] = i * i;
    if (cuLaunchKernel(twice, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr) ||
        cuLaunchKernel(mix, BLOCKS, 1, 1, THREADS, 1, 1, 0, nullptr, arguments, nullptr) || cuCtxSynchronize())
        return puts("a launch failed"), 1;
    for (unsigned i = 0; i < BLOCKS * THREADS; i++) sum = sum * 31 + values[i];
    printf("%08x\n", sum);
}
