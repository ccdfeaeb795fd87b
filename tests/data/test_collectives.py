"""Which kernels are communication, by the names that their libraries give them."""

import pytest

from evalkit.data.collectives import is_collective
from evalkit.data.kernel_names import readable_name

COLLECTIVES = """
ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)
ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclWorkElem)
ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)
void rccl_main_kernel<false, false>(ncclDevComm*, unsigned long, ncclWork*)
mscclKernel_Sum_half_Simple_false(int)
void nvshmemi_proxy_rma_entrypoint(void*)
void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)
void vllm::cross_device_reduce_1stage<__nv_bfloat16, 8>(vllm::RankData*)
void sglang::cross_device_reduce_2stage<__half, 4>(sglang::RankData*)
void (anonymous namespace)::all_reduce_one_shot_push_kernel<__nv_bfloat16, 8u>(Params)
_ZN5aiter26cross_device_reduce_2stageIDF16bLi8EEEvPNS_8RankDataE
_ZN5aiter33reduce_scatter_cross_device_storeIDF16bLi8EEEvPNS_8RankDataE
void aiter::allgather_vec<__hip_bfloat16, 8>(aiter::RankData*)
void quickreduce::allreduce_prototype_twoshot<1>(int)
void tensorrt_llm::kernels::oneShotAllReduceKernel<__half, 8>(AllReduceParams)
void tensorrt_llm::kernels::mnnvl::twoshotAllreduceKernel<__nv_bfloat16>(int)
void tensorrt_llm::kernels::mnnvl::rmsNormLamport<__nv_bfloat16>(int)
void tensorrt_llm::kernels::moe_comm::moeA2ADispatchKernel<8>(int)
moeA2ACombineKernel
void tensorrt_llm::kernels::moeAllToAllKernel<2>(int)
void tensorrt_llm::kernels::moe_prepare::allToAllMetadataDevice<1>(int)
void userbuffers_fp16_sum_inplace_gpu_mc_rmsnorm_quant<__half, 4>(int)
kuserbuffers_pushrecv(int, int)
void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_twoshot_sync<1>(int)
void deep_ep::intranode::dispatch<8, 768>(int4*)
void deep_ep::intranode::barrier<8>(int**)
void deep_ep::internode::cached_notify<false>(int)
void deep_ep::internode_ll::combine<false, 7168, 9>(void*)
void deep_ep::elastic::dispatch_impl<true>(void*)
void dpsk::ep::internode::dispatch_ll<true, 3, 10, 7168>(void*)
_ZN7deep_ep9intranode8dispatchILi8ELi768EEEvP4int4
void hybrid_ep::combine_kernel<8>(int)
EpDispatchIntraNodeKernel_bf16
void mori::moe::EpCombineInterNodeKernel<hip_bfloat16>(int)
void (anonymous namespace)::multimem_all_gather_kernel<16>(char*)
void <unnamed>::multimem_one_shot_reduce_kernel<float, 16>(float*)
c10d::symmetric_memory::barrier_kernel(unsigned int**, int)
c10d::symmetric_memory::wait_signal_kernel(unsigned int**, int)
c10d::nvshmem_extension::allToAllV(void*)
"""
LOCAL_KERNELS = """
void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float>>(ReduceOp)
void at::native::_scatter_gather_elementwise_kernel<128, 8>(int)
void at::native::vectorized_gather_kernel<16, long>(char*)
void cublasLt::splitKreduce_kernel<32, 16, int>(cublasSplitKParams<float>)
void cub::DeviceReduceKernel<Policy>(float*)
scatter_reduce_kernel
small_reduce_kernel
block_all_reduce_sum_f32_kernel(float*)
triton_red_fused__to_copy_add_all_reduce_mean_mul_pow_rsqrt_2
triton_poi_fused_all_gather_into_tensor_0
void flash::flash_fwd_splitkv_combine_kernel<Traits, 4>(Flash_fwd_params)
void flash::flash_fwd_mla_combine_kernel<bfloat16_t>(int)
void tensorrt_llm::kernels::reduce_fusion::rms_norm_kernel<__half, true>(AllReduceParams)
_Z15rms_norm_kernelI6__halfEv15AllReduceParams
void tensorrt_llm::kernels::moe_comm::moeA2APrepareCombineKernel<8>(int)
void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)
void deep_ep::elastic::dispatch_copy_epilogue_impl<1>(void*)
void hybrid_ep::scan<256, 108>(void const*)
void aiter::local_device_load_rmsnorm<__hip_bfloat16, 512>(aiter::RankSignals)
_fwd_kernel_ep_gather
_fwd_kernel_ep_scatter_2
moe_sum_reduce_kernel
void deep_gemm::sm90_fp8_gemm_1d2d_impl<7168u>(float*)
mla_reduce_v1
dispatch
"""


def test_the_collectives_of_serving_stacks_are_known_by_symbol_and_by_readable_name():
    symbols = COLLECTIVES.strip().splitlines()
    names = [*symbols, *map(readable_name, symbols)]
    assert [name for name in names if not is_collective(name)] == []


def test_reductions_and_gathers_within_one_gpu_are_compute():
    symbols = LOCAL_KERNELS.strip().splitlines()
    assert list(filter(is_collective, [*symbols, *map(readable_name, symbols)])) == []


@pytest.mark.parametrize("symbol", ["", "_Z", "_ZN99999999999999999999", "<(<("])
def test_a_malformed_symbol_is_no_collective(symbol):
    assert not is_collective(symbol)
