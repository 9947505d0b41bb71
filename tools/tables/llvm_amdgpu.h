// Opens LLVM's AMDGPU target, and declares the queries that libLLVMAMDGPUUtils.a has but no
// installed header names.
#pragma once

#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/raw_ostream.h"

namespace llvm::AMDGPU {
enum class OpName : uint8_t;
enum class FPType { None, FP4, FP8 };

// These two mirror the layout of LLVM's rows; generate.py spot-checks what is read through them.
struct MIMGBaseOpcodeInfo {
  int id;
  bool store, atomic, atomic_x2, sampler, gather4;
  uint8_t extra_args;
  bool gradients, g16, coordinates, lod, d16, msaa, bvh, a16, no_return, point_sample;
};
struct MIMGInfo {
  uint32_t opcode, base;
  uint8_t encoding, data_dwords, address_dwords, address_operands;
};

int16_t getNamedOperandIdx(uint32_t, OpName);
int getMCOpcode(uint32_t, unsigned);
const MIMGInfo *getMIMGInfo(unsigned);
const MIMGBaseOpcodeInfo *getMIMGBaseOpcodeInfo(unsigned);
std::pair<unsigned, unsigned> getVOPDComponents(unsigned);
FPType getFPDstSelType(unsigned);
bool getMAIIsDGEMM(unsigned);
bool getMAIIsGFX940XDL(unsigned);
bool getMUBUFIsBufferInv(unsigned);
bool getSMEMIsBuffer(unsigned);
bool getWMMAIsXDL(unsigned);
bool isDPMACCInstruction(unsigned);
bool isTrue16Inst(unsigned);
bool isVOPD(unsigned);
} // namespace llvm::AMDGPU

inline const llvm::Triple amdgpu_triple("amdgcn-amd-amdhsa");

inline const llvm::Target &open_amdgpu() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(amdgpu_triple, error);
}

// One record a line, tagged with the table that it belongs to.
inline void emit(const char *table, llvm::json::Object record) {
  record["table"] = table;
  llvm::outs() << llvm::json::Value(std::move(record)) << "\n";
}
