"""LLVM's AMDGPU memory model: the code that makes an access atomic, volatile or nontemporal."""
