// Prints what LLVM knows about AMDGPU opcodes, registers, GPUs and latencies as JSON lines.
#include "llvm_amdgpu.h"

#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AMDGPUTargetParser.h"

#include <map>

using namespace llvm;
using json::Array;
using json::Object;

static const unsigned MAX_OPERAND_NAMES = 140;

static Array register_names(const MCRegisterInfo &registers, ArrayRef<MCPhysReg> list) {
  Array names;
  for (MCPhysReg each : list)
    names.push_back(StringRef(registers.getName(each)).lower());
  return names;
}

static Array operands_of(unsigned opcode, const MCInstrInfo &opcodes, const MCRegisterInfo &registers,
                         unsigned mode) {
  const MCInstrDesc &desc = opcodes.get(opcode);
  std::map<int, int> name_at;
  for (unsigned name = 0; name < MAX_OPERAND_NAMES; ++name)
    name_at[AMDGPU::getNamedOperandIdx(opcode, AMDGPU::OpName(name))] = name;
  Array operands;
  for (unsigned at = 0; at < desc.getNumOperands(); ++at) {
    int class_id = opcodes.getOpRegClassID(desc.operands()[at], mode);
    operands.push_back(Object{
        {"name", name_at.count(at) ? name_at[at] : -1},
        {"class", class_id < 0 ? "" : registers.getRegClassName(&registers.getRegClass(class_id))},
        {"tied", desc.getOperandConstraint(at, MCOI::TIED_TO)},
        {"early_clobber", desc.getOperandConstraint(at, MCOI::EARLY_CLOBBER) >= 0}});
  }
  return operands;
}

static Object traits_of(unsigned opcode, const MCInstrInfo &opcodes) {
  using namespace AMDGPU;
  const MCInstrDesc &desc = opcodes.get(opcode);
  Object traits{{"LOADS", desc.mayLoad()},
                {"STORES", desc.mayStore()},
                {"META", desc.isMetaInstruction()},
                {"BRANCH", desc.isBranch()},
                {"INDIRECT_BRANCH", desc.isIndirectBranch()},
                {"CALL", desc.isCall()},
                {"RETURN", desc.isReturn()},
                {"TERMINATOR", desc.isTerminator()},
                {"NO_FALLTHROUGH", desc.isBarrier()},
                {"VOPD", isVOPD(opcode)},
                {"side-effects", desc.hasUnmodeledSideEffects()},
                {"variadic", desc.isVariadic()},
                {"pseudo", desc.isPseudo()},
                {"compare", desc.isCompare()},
                {"move-immediate", desc.isMoveImmediate()},
                {"fixed-sources", desc.hasExtraSrcRegAllocReq()},
                {"fixed-results", desc.hasExtraDefRegAllocReq()},
                {"dgemm", getMAIIsDGEMM(opcode)},
                {"gfx940-xdl", getMAIIsGFX940XDL(opcode)},
                {"wmma-xdl", getWMMAIsXDL(opcode)},
                {"dpmacc", isDPMACCInstruction(opcode)},
                {"buffer-invalidate", getMUBUFIsBufferInv(opcode)},
                {"smem-buffer", getSMEMIsBuffer(opcode)},
                {"true16", isTrue16Inst(opcode)},
                {"fp4-result", getFPDstSelType(opcode) == FPType::FP4},
                {"fp8-result", getFPDstSelType(opcode) == FPType::FP8}};
  if (const MIMGInfo *image = getMIMGInfo(opcode)) {
    const MIMGBaseOpcodeInfo *base = getMIMGBaseOpcodeInfo(image->base);
    traits["image-encoding"] = std::to_string(image->encoding);
    traits["sampler"] = base->sampler;
    traits["msaa"] = base->msaa;
    traits["bvh"] = base->bvh;
    traits["image-no-return"] = base->no_return;
    traits["point-sample"] = base->point_sample;
  }
  if (isVOPD(opcode)) {
    auto [x, y] = getVOPDComponents(opcode);
    traits["x"] = opcodes.getName(x);
    traits["y"] = opcodes.getName(y);
  }
  return traits;
}

static void dump_opcodes(const MCInstrInfo &opcodes, const MCRegisterInfo &registers, unsigned mode) {
  for (unsigned opcode = 0; opcode < opcodes.getNumOpcodes(); ++opcode) {
    const MCInstrDesc &desc = opcodes.get(opcode);
    emit("opcodes", Object{{"name", opcodes.getName(opcode)},
                           {"defs", desc.getNumDefs()},
                           {"size", desc.getSize()},
                           {"schedule", desc.getSchedClass()},
                           {"flags", desc.TSFlags},
                           {"traits", traits_of(opcode, opcodes)},
                           {"operands", operands_of(opcode, opcodes, registers, mode)},
                           {"implicit_defs", register_names(registers, desc.implicit_defs())},
                           {"implicit_uses", register_names(registers, desc.implicit_uses())}});
  }
}

static void dump_registers(const TargetRegisterInfo &registers) {
  for (unsigned id = 1; id < registers.getNumRegs(); ++id) {
    Array units;
    for (MCRegUnit unit : registers.regunits(id))
      units.push_back(unsigned(unit));
    emit("registers", Object{{"name", StringRef(registers.getName(id)).lower()},
                             {"units", std::move(units)},
                             {"allocatable", registers.isInAllocatableClass(id)}});
  }
  for (const TargetRegisterClass &each : registers.regclasses())
    emit("classes", Object{{"id", each.getID()},
                           {"name", registers.getRegClassName(&each)},
                           {"bits", registers.getRegSizeInBits(each).getFixedValue()}});
  for (auto [name, mask] : zip(registers.getRegMaskNames(), registers.getRegMasks())) {
    SmallVector<MCPhysReg> preserved;
    for (unsigned id = 1; id < registers.getNumRegs(); ++id)
      if (mask[id / 32] >> id % 32 & 1)
        preserved.push_back(id);
    emit("masks", Object{{"name", StringRef(name).lower()},
                         {"preserved", register_names(registers, preserved)}});
  }
}

static Array feature_names(const MCSubtargetInfo &any, const FeatureBitset &bits) {
  Array names;
  for (const SubtargetFeatureKV &feature : any.getAllProcessorFeatures())
    if (bits.test(feature.Value))
      names.push_back(feature.key());
  return names;
}

// For each scheduling class: its results' latencies.
static Array schedule_of(const MCSubtargetInfo &gpu) {
  const MCSchedModel &model = gpu.getSchedModel();
  Array classes;
  for (unsigned id = 0; id < model.NumSchedClasses; ++id) {
    const MCSchedClassDesc *each = model.getSchedClassDesc(id);
    Array latencies;
    if (each->isValid() && !each->isVariant())
      for (unsigned result = 0; result < each->NumWriteLatencyEntries; ++result)
        latencies.push_back(gpu.getWriteLatencyEntry(each, result)->Cycles);
    classes.push_back(std::move(latencies));
  }
  return classes;
}

static void dump_gpus(const Target &target, const MCSubtargetInfo &any) {
  for (const SubtargetFeatureKV &feature : any.getAllProcessorFeatures())
    emit("features", Object{{"name", feature.key()},
                            {"implies", feature_names(any, feature.Implies.getAsBitset())}});
  for (const SubtargetSubTypeKV &each : any.getAllProcessorDescriptions()) {
    std::unique_ptr<MCSubtargetInfo> gpu(target.createMCSubtargetInfo(amdgpu_triple, each.key(), ""));
    AMDGPU::IsaVersion version = AMDGPU::getIsaVersion(each.key());
    emit("gpus", Object{{"name", each.key()},
                        {"canonical", AMDGPU::getArchNameAMDGCN(AMDGPU::parseArchAMDGCN(each.key()))},
                        {"version", Array{version.Major, version.Minor, version.Stepping}},
                        {"features", feature_names(any, each.Implies.getAsBitset())},
                        {"schedule", schedule_of(*gpu)}});
  }
}

int main() {
  const Target &target = open_amdgpu();
  // Operand classes depend on the GPU. This one has no alignment rules and 64-bit lane masks.
  std::unique_ptr<TargetMachine> machine(
      target.createTargetMachine(amdgpu_triple, "gfx908", "", TargetOptions(), std::nullopt));
  LLVMContext context;
  Module module("probe", context);
  Function *probe = Function::Create(FunctionType::get(Type::getVoidTy(context), false),
                                     Function::ExternalLinkage, "probe", module);
  const TargetSubtargetInfo &subtarget = *machine->getSubtargetImpl(*probe);
  dump_opcodes(*machine->getMCInstrInfo(), machine->getMCRegisterInfo(),
               subtarget.getHwMode(MCSubtargetInfo::HwMode_RegInfo));
  dump_registers(*subtarget.getRegisterInfo());
  dump_gpus(target, subtarget);
}
