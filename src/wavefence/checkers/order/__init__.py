"""LLVM's AMDGPU memory model: the cache policies, waits and cache operations that each atomic needs."""
