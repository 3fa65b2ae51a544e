//! The driver's functions that have the signature and the meaning of one of the runtime's.

use crate::api::abi::aliases;

// Contexts.
aliases! {
    cuCtxGetCacheConfig = cudaDeviceGetCacheConfig;
    cuCtxGetLimit = cudaDeviceGetLimit;
    cuCtxGetSharedMemConfig = cudaDeviceGetSharedMemConfig;
    cuCtxGetStreamPriorityRange = cudaDeviceGetStreamPriorityRange;
    cuCtxResetPersistingL2Cache = cudaCtxResetPersistingL2Cache;
    cuCtxSetCacheConfig = cudaDeviceSetCacheConfig;
    cuCtxSetLimit = cudaDeviceSetLimit;
    cuCtxSetSharedMemConfig = cudaDeviceSetSharedMemConfig;
    cuDeviceGetP2PAttribute = cudaDeviceGetP2PAttribute;
    cuProfilerStart = cudaProfilerStart;
    cuProfilerStop = cudaProfilerStop;
}

// Memory.
aliases! {
    cuArrayDestroy = cudaFreeArray;
    cuMemAdvise_v2 = cudaMemAdvise_v2;
    cuMemAllocAsync | cuMemAllocAsync_ptsz = cudaMallocAsync;
    cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz = cudaMallocFromPoolAsync;
    cuMemDiscardAndPrefetchBatchAsync | cuMemDiscardAndPrefetchBatchAsync_ptsz = cudaMemDiscardAndPrefetchBatchAsync;
    cuMemDiscardBatchAsync | cuMemDiscardBatchAsync_ptsz = cudaMemDiscardBatchAsync;
    cuMemFreeAsync | cuMemFreeAsync_ptsz = cudaFreeAsync;
    cuMemGetDefaultMemPool = cudaMemGetDefaultMemPool;
    cuMemGetInfo_v2 = cudaMemGetInfo;
    cuMemGetMemPool = cudaMemGetMemPool;
    cuMemHostAlloc = cudaHostAlloc;
    cuMemHostGetDevicePointer_v2 = cudaHostGetDevicePointer;
    cuMemHostGetFlags = cudaHostGetFlags;
    cuMemHostRegister = cudaHostRegister;
    cuMemHostRegister_v2 = cudaHostRegister;
    cuMemHostUnregister = cudaHostUnregister;
    cuMemPoolCreate = cudaMemPoolCreate;
    cuMemPoolDestroy = cudaMemPoolDestroy;
    cuMemPoolGetAccess = cudaMemPoolGetAccess;
    cuMemPoolGetAttribute = cudaMemPoolGetAttribute;
    cuMemPoolSetAccess = cudaMemPoolSetAccess;
    cuMemPoolSetAttribute = cudaMemPoolSetAttribute;
    cuMemPoolTrimTo = cudaMemPoolTrimTo;
    cuMemPrefetchAsync_v2 | cuMemPrefetchAsync_v2_ptsz = cudaMemPrefetchAsync_v2;
    cuMemPrefetchBatchAsync | cuMemPrefetchBatchAsync_ptsz = cudaMemPrefetchBatchAsync;
    cuMemRangeGetAttribute = cudaMemRangeGetAttribute;
    cuMemRangeGetAttributes = cudaMemRangeGetAttributes;
    cuMemSetMemPool = cudaMemSetMemPool;
    cuMemcpy3DWithAttributesAsync | cuMemcpy3DWithAttributesAsync_ptsz = cudaMemcpy3DWithAttributesAsync;
    cuMemcpyWithAttributesAsync | cuMemcpyWithAttributesAsync_ptsz = cudaMemcpyWithAttributesAsync;
    cuMipmappedArrayDestroy = cudaFreeMipmappedArray;
    cuMipmappedArrayGetLevel = cudaGetMipmappedArrayLevel;
    cuSurfObjectDestroy = cudaDestroySurfaceObject;
    cuTexObjectDestroy = cudaDestroyTextureObject;
    cuTexObjectGetResourceViewDesc = cudaGetTextureObjectResourceViewDesc;
}

// Streams and events.
aliases! {
    cuEventCreate = cudaEventCreateWithFlags;
    cuEventDestroy = cudaEventDestroy;
    cuEventDestroy_v2 = cudaEventDestroy;
    cuEventElapsedTime = cudaEventElapsedTime;
    cuEventElapsedTime_v2 = cudaEventElapsedTime;
    cuEventQuery = cudaEventQuery;
    cuEventRecord | cuEventRecord_ptsz = cudaEventRecord;
    cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz = cudaEventRecordWithFlags;
    cuEventSynchronize = cudaEventSynchronize;
    cuLaunchHostFunc | cuLaunchHostFunc_ptsz = cudaLaunchHostFunc;
    cuLaunchHostFunc_v2 | cuLaunchHostFunc_v2_ptsz = cudaLaunchHostFunc_v2;
    cuStreamAddCallback | cuStreamAddCallback_ptsz = cudaStreamAddCallback;
    cuStreamAttachMemAsync | cuStreamAttachMemAsync_ptsz = cudaStreamAttachMemAsync;
    cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz = cudaStreamBeginCaptureToGraph;
    cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz = cudaStreamBeginCapture;
    cuStreamCopyAttributes | cuStreamCopyAttributes_ptsz = cudaStreamCopyAttributes;
    cuStreamCreate = cudaStreamCreateWithFlags;
    cuStreamCreateWithPriority = cudaStreamCreateWithPriority;
    cuStreamDestroy = cudaStreamDestroy;
    cuStreamDestroy_v2 = cudaStreamDestroy;
    cuStreamEndCapture | cuStreamEndCapture_ptsz = cudaStreamEndCapture;
    cuStreamGetAttribute | cuStreamGetAttribute_ptsz = cudaStreamGetAttribute;
    cuStreamGetCaptureInfo_v2 | cuStreamGetCaptureInfo_v2_ptsz = cudaStreamGetCaptureInfo_v2;
    cuStreamGetCaptureInfo_v3 | cuStreamGetCaptureInfo_v3_ptsz = cudaStreamGetCaptureInfo_v3;
    cuStreamGetDevice | cuStreamGetDevice_ptsz = cudaStreamGetDevice;
    cuStreamGetFlags | cuStreamGetFlags_ptsz = cudaStreamGetFlags;
    cuStreamGetId | cuStreamGetId_ptsz = cudaStreamGetId;
    cuStreamGetPriority | cuStreamGetPriority_ptsz = cudaStreamGetPriority;
    cuStreamIsCapturing | cuStreamIsCapturing_ptsz = cudaStreamIsCapturing;
    cuStreamQuery | cuStreamQuery_ptsz = cudaStreamQuery;
    cuStreamSetAttribute | cuStreamSetAttribute_ptsz = cudaStreamSetAttribute;
    cuStreamSynchronize | cuStreamSynchronize_ptsz = cudaStreamSynchronize;
    cuStreamUpdateCaptureDependencies_v2 | cuStreamUpdateCaptureDependencies_v2_ptsz = cudaStreamUpdateCaptureDependencies_v2;
    cuStreamWaitEvent | cuStreamWaitEvent_ptsz = cudaStreamWaitEvent;
    cuThreadExchangeStreamCaptureMode = cudaThreadExchangeStreamCaptureMode;
}

// Graphs.
aliases! {
    cuDeviceGetGraphMemAttribute = cudaDeviceGetGraphMemAttribute;
    cuDeviceGraphMemTrim = cudaDeviceGraphMemTrim;
    cuDeviceSetGraphMemAttribute = cudaDeviceSetGraphMemAttribute;
    cuGraphAddChildGraphNode = cudaGraphAddChildGraphNode;
    cuGraphAddDependencies_v2 = cudaGraphAddDependencies_v2;
    cuGraphAddEmptyNode = cudaGraphAddEmptyNode;
    cuGraphAddEventRecordNode = cudaGraphAddEventRecordNode;
    cuGraphAddEventWaitNode = cudaGraphAddEventWaitNode;
    cuGraphAddHostNode = cudaGraphAddHostNode;
    cuGraphAddMemAllocNode = cudaGraphAddMemAllocNode;
    cuGraphAddMemFreeNode = cudaGraphAddMemFreeNode;
    cuGraphAddMemsetNode = cudaGraphAddMemsetNode;
    cuGraphChildGraphNodeGetGraph = cudaGraphChildGraphNodeGetGraph;
    cuGraphClone = cudaGraphClone;
    cuGraphConditionalHandleCreate = cudaGraphConditionalHandleCreate_v2;
    cuGraphCreate = cudaGraphCreate;
    cuGraphDebugDotPrint = cudaGraphDebugDotPrint;
    cuGraphDestroy = cudaGraphDestroy;
    cuGraphDestroyNode = cudaGraphDestroyNode;
    cuGraphEventRecordNodeGetEvent = cudaGraphEventRecordNodeGetEvent;
    cuGraphEventRecordNodeSetEvent = cudaGraphEventRecordNodeSetEvent;
    cuGraphEventWaitNodeGetEvent = cudaGraphEventWaitNodeGetEvent;
    cuGraphEventWaitNodeSetEvent = cudaGraphEventWaitNodeSetEvent;
    cuGraphExecChildGraphNodeSetParams = cudaGraphExecChildGraphNodeSetParams;
    cuGraphExecDestroy = cudaGraphExecDestroy;
    cuGraphExecEventRecordNodeSetEvent = cudaGraphExecEventRecordNodeSetEvent;
    cuGraphExecEventWaitNodeSetEvent = cudaGraphExecEventWaitNodeSetEvent;
    cuGraphExecGetFlags = cudaGraphExecGetFlags;
    cuGraphExecGetId = cudaGraphExecGetId;
    cuGraphExecHostNodeSetParams = cudaGraphExecHostNodeSetParams;
    cuGraphExecMemsetNodeSetParams = cudaGraphExecMemsetNodeSetParams;
    cuGraphExecUpdate_v2 = cudaGraphExecUpdate;
    cuGraphGetEdges_v2 = cudaGraphGetEdges_v2;
    cuGraphGetId = cudaGraphGetId;
    cuGraphGetNodes = cudaGraphGetNodes;
    cuGraphGetRootNodes = cudaGraphGetRootNodes;
    cuGraphHostNodeGetParams = cudaGraphHostNodeGetParams;
    cuGraphHostNodeSetParams = cudaGraphHostNodeSetParams;
    cuGraphInstantiateWithFlags = cudaGraphInstantiateWithFlags;
    cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz = cudaGraphInstantiateWithParams;
    cuGraphKernelNodeCopyAttributes = cudaGraphKernelNodeCopyAttributes;
    cuGraphKernelNodeGetAttribute = cudaGraphKernelNodeGetAttribute;
    cuGraphKernelNodeSetAttribute = cudaGraphKernelNodeSetAttribute;
    cuGraphLaunch | cuGraphLaunch_ptsz = cudaGraphLaunch;
    cuGraphMemAllocNodeGetParams = cudaGraphMemAllocNodeGetParams;
    cuGraphMemFreeNodeGetParams = cudaGraphMemFreeNodeGetParams;
    cuGraphMemsetNodeGetParams = cudaGraphMemsetNodeGetParams;
    cuGraphMemsetNodeSetParams = cudaGraphMemsetNodeSetParams;
    cuGraphNodeFindInClone = cudaGraphNodeFindInClone;
    cuGraphNodeGetContainingGraph = cudaGraphNodeGetContainingGraph;
    cuGraphNodeGetDependencies_v2 = cudaGraphNodeGetDependencies_v2;
    cuGraphNodeGetDependentNodes_v2 = cudaGraphNodeGetDependentNodes_v2;
    cuGraphNodeGetEnabled = cudaGraphNodeGetEnabled;
    cuGraphNodeGetLocalId = cudaGraphNodeGetLocalId;
    cuGraphNodeGetToolsId = cudaGraphNodeGetToolsId;
    cuGraphNodeGetType = cudaGraphNodeGetType;
    cuGraphNodeSetEnabled = cudaGraphNodeSetEnabled;
    cuGraphReleaseUserObject = cudaGraphReleaseUserObject;
    cuGraphRemoveDependencies_v2 = cudaGraphRemoveDependencies_v2;
    cuGraphRetainUserObject = cudaGraphRetainUserObject;
    cuGraphUpload | cuGraphUpload_ptsz = cudaGraphUpload;
    cuUserObjectCreate = cudaUserObjectCreate;
    cuUserObjectRelease = cudaUserObjectRelease;
    cuUserObjectRetain = cudaUserObjectRetain;
}
