// Prints, as JSON lines, which mnemonics LLVM's assembler takes on each GPU and how LLVM writes
// the operands of each. syntax_tables.py exposes the matcher's private tables to this program.
#include "llvm_amdgpu.h"

#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/Support/SourceMgr.h"

#include <iostream>
#include <map>
#include <set>

using namespace llvm;
using json::Array;
using json::Object;

// Mirrors a row of the generated matcher; syntax_tables.py spot-checks what is read through it.
struct MatchEntry {
  uint16_t mnemonic;
  uint32_t opcode;
  uint16_t converter, features, operand_classes[26];
};
extern const MatchEntry MatchTable0[], MatchTable1[], MatchTable2[], MatchTable3[], MatchTable4[],
    MatchTable5[];
extern const char MnemonicTable[];
extern const FeatureBitset FeatureBitsets[];
extern "C" void applyMnemonicAliases(StringRef &, const FeatureBitset &, unsigned);
namespace llvm {
struct AMDGPUInstPrinter {
  static const char *getRegisterName(MCRegister);
};
} // namespace llvm
namespace llvm::AMDGPU::Hwreg {
int64_t getHwregId(StringRef, const MCSubtargetInfo &);
StringRef getHwreg(uint64_t, const MCSubtargetInfo &);
} // namespace llvm::AMDGPU::Hwreg
namespace llvm::AMDGPU::SendMsg {
StringRef getMsgName(uint64_t, const MCSubtargetInfo &);
StringRef getMsgOpName(int64_t, uint64_t, const MCSubtargetInfo &);
} // namespace llvm::AMDGPU::SendMsg

// One for each variant, in the order that the assembler tries them.
static const ArrayRef<MatchEntry> MATCH_TABLES[] = {
    {MatchTable0, BYTES_MatchTable0 / sizeof(MatchEntry)}, {MatchTable1, BYTES_MatchTable1 / sizeof(MatchEntry)},
    {MatchTable2, BYTES_MatchTable2 / sizeof(MatchEntry)}, {MatchTable3, BYTES_MatchTable3 / sizeof(MatchEntry)},
    {MatchTable4, BYTES_MatchTable4 / sizeof(MatchEntry)}, {MatchTable5, BYTES_MatchTable5 / sizeof(MatchEntry)}};
static const unsigned ENCODING_FAMILIES = 15;

struct Gpu {
  std::string name;
  std::unique_ptr<MCSubtargetInfo> plain;
  std::vector<FeatureBitset> modes; // the matcher's features, for each wave size and 16-bit mode
};

struct Probe {
  const Target &target = open_amdgpu();
  MCTargetOptions options;
  std::unique_ptr<MCRegisterInfo> registers{target.createMCRegInfo(amdgpu_triple)};
  std::unique_ptr<MCInstrInfo> opcodes{target.createMCInstrInfo()};
  std::unique_ptr<MCAsmInfo> info{target.createMCAsmInfo(*registers, amdgpu_triple, options)};
  std::unique_ptr<MCInstPrinter> printer{
      target.createMCInstPrinter(amdgpu_triple, 0, *info, *opcodes, *registers)};

  std::unique_ptr<MCSubtargetInfo> subtarget(StringRef gpu, StringRef features) {
    return std::unique_ptr<MCSubtargetInfo>(target.createMCSubtargetInfo(amdgpu_triple, gpu, features));
  }

  FeatureBitset matcher_features(const MCSubtargetInfo &gpu) {
    SourceMgr sources;
    sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(""), SMLoc());
    MCContext context(amdgpu_triple, *info, *registers, gpu, &sources);
    std::unique_ptr<MCStreamer> streamer(createNullStreamer(context));
    std::unique_ptr<MCAsmParser> parser(createMCAsmParser(sources, context, *streamer, *info));
    std::unique_ptr<MCTargetAsmParser> matcher(target.createMCAsmParser(gpu, *parser, *opcodes));
    return matcher->getAvailableFeatures();
  }

  Gpu open_gpu(StringRef name) {
    Gpu gpu{name.str(), subtarget(name, "")};
    gpu.modes.push_back(matcher_features(*gpu.plain));
    if (gpu.plain->checkFeatures("+gfx10-insts"))
      for (std::string wave : {"+wavefrontsize32", "-wavefrontsize32,+wavefrontsize64"})
        for (std::string halves : {",-real-true16", ",+real-true16"})
          if (halves[1] == '-' || gpu.plain->checkFeatures("+true16"))
            if (wave[0] == '+' || !gpu.plain->checkFeatures("+gfx1250-insts"))
              gpu.modes.push_back(matcher_features(*subtarget(name, wave + halves)));
    return gpu;
  }

  std::string print(const MCInst &instruction, const MCSubtargetInfo &gpu) {
    std::string text;
    raw_string_ostream stream(text);
    printer->printInst(&instruction, 0, "", gpu, stream);
    return text;
  }

  // A numbered register if the class has one, and one that no other operand has.
  MCRegister unused_register(const MCRegisterClass &from, std::set<unsigned> &used) {
    for (MCRegister each : from)
      if (StringRef(registers->getName(each)).substr(1, 3) == "GPR" && used.insert(each).second)
        return each;
    return from.getRegister(0);
  }

  // The instruction with a register wherever one may stand, then again with each immediate changed.
  void dump_spelling(unsigned opcode, unsigned mode, const MCSubtargetInfo &gpu) {
    const MCInstrDesc &desc = opcodes->get(opcode);
    MCInst instruction;
    instruction.setOpcode(opcode);
    Array operands;
    std::set<unsigned> used;
    bool is_export = opcodes->getName(opcode).starts_with("EXP");
    for (unsigned at = 0; at < desc.getNumOperands(); ++at) {
      const MCOperandInfo &slot = desc.operands()[at];
      int class_id = opcodes->getOpRegClassID(slot, mode), tied = desc.getOperandConstraint(at, MCOI::TIED_TO);
      Object operand{{"type", slot.OperandType}};
      if (class_id < 0) {
        instruction.addOperand(MCOperand::createImm(is_export && at + 1 == desc.getNumOperands() ? 15 : 0));
      } else {
        MCRegister chosen = tied >= 0 ? instruction.getOperand(tied).getReg()
                                      : unused_register(registers->getRegClass(class_id), used);
        instruction.addOperand(MCOperand::createReg(chosen));
        operand["class"] = class_id;
        operand["by_mode"] = slot.isLookupRegClassByHwMode() ? slot.RegClass : -1;
        operand["register"] = AMDGPUInstPrinter::getRegisterName(chosen);
      }
      operands.push_back(std::move(operand));
    }
    for (unsigned at = 0; at < desc.getNumOperands(); ++at)
      if (instruction.getOperand(at).isImm()) {
        MCInst changed = instruction;
        changed.getOperand(at).setImm(1);
        (*operands[at].getAsObject())["changed"] = print(changed, gpu);
      }
    emit("spellings", Object{{"opcode", opcode},
                             {"mode", mode},
                             {"text", print(instruction, gpu)},
                             {"operands", std::move(operands)}});
  }

  void dump_matches(ArrayRef<Gpu> gpus) {
    std::set<std::pair<unsigned, unsigned>> spelled;
    for (auto [variant, table] : enumerate(MATCH_TABLES))
      for (const MatchEntry &entry : table) {
        const FeatureBitset &needed = FeatureBitsets[entry.features];
        std::map<unsigned, uint64_t> gpus_by_mode;
        for (auto [index, gpu] : enumerate(gpus))
          if (any_of(gpu.modes, [&](const FeatureBitset &has) { return (has & needed) == needed; })) {
            unsigned mode = gpu.plain->getHwMode(MCSubtargetInfo::HwMode_RegInfo);
            gpus_by_mode[mode] |= uint64_t(1) << index;
            if (spelled.insert({entry.opcode, mode}).second)
              dump_spelling(entry.opcode, mode, *gpu.plain);
          }
        StringRef mnemonic(MnemonicTable + entry.mnemonic + 1, MnemonicTable[entry.mnemonic]);
        for (auto [mode, members] : gpus_by_mode)
          emit("matches", Object{{"mnemonic", mnemonic}, {"variant", variant}, {"opcode", entry.opcode},
                                 {"mode", mode}, {"gpus", members}});
      }
  }

  // The assembler's aliases are compiled into code, so each guess is put to it.
  void dump_aliases(ArrayRef<Gpu> gpus, std::set<std::string> guesses) {
    for (ArrayRef<MatchEntry> table : MATCH_TABLES)
      for (const MatchEntry &entry : table)
        guesses.emplace(MnemonicTable + entry.mnemonic + 1, MnemonicTable[entry.mnemonic]);
    for (const std::string &guess : guesses) {
      std::map<StringRef, uint64_t> meanings;
      for (auto [index, gpu] : enumerate(gpus)) {
        StringRef meaning = guess;
        applyMnemonicAliases(meaning, gpu.modes[0], 0); // once when parsing, and once when matching
        applyMnemonicAliases(meaning, gpu.modes[0], 0);
        if (meaning != guess)
          meanings[meaning] |= uint64_t(1) << index;
      }
      for (auto [meaning, members] : meanings)
        emit("aliases", Object{{"mnemonic", guess}, {"meaning", meaning}, {"gpus", members}});
    }
  }

  void dump_pseudos() {
    for (unsigned pseudo = 0; pseudo < opcodes->getNumOpcodes(); ++pseudo)
      for (unsigned family = 0; family < ENCODING_FAMILIES; ++family)
        if (int real = AMDGPU::getMCOpcode(pseudo, family); real >= 0 && unsigned(real) < opcodes->getNumOpcodes())
          emit("pseudos", Object{{"pseudo", pseudo}, {"real", real}});
  }

  void dump_classes() {
    for (const MCRegisterClass &each : registers->regclasses()) {
      Array members;
      for (MCRegister member : each)
        members.push_back(StringRef(registers->getName(member)).split('_').first.lower());
      emit("members", Object{{"class", each.getID()}, {"members", std::move(members)}});
    }
  }
};

// The names inside hwreg() and sendmsg().
static void dump_constants(const Gpu &gpu, const std::set<std::string> &guesses) {
  using namespace AMDGPU;
  Object constants;
  auto add = [&](StringRef name, int64_t value) {
    if (!name.empty() && value >= 0)
      constants[name.str()] = value;
  };
  for (unsigned id = 0; id < 256; ++id) {
    add(Hwreg::getHwreg(id, *gpu.plain), id);
    add(SendMsg::getMsgName(id, *gpu.plain), id);
    if (!gpu.plain->checkFeatures("+gfx11-insts") && (id == 2 || id == 3 || id == 15))
      for (unsigned operation = 0; operation < 8; ++operation)
        add(SendMsg::getMsgOpName(id, operation, *gpu.plain), operation);
  }
  for (const std::string &guess : guesses)
    add(guess, Hwreg::getHwregId(guess, *gpu.plain));
  emit("gpus", Object{{"name", gpu.name}, {"constants", std::move(constants)}});
}

// Standard input has the guesses, one a line.
int main() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUAsmParser();
  Probe probe;
  std::set<std::string> guesses;
  for (std::string line; std::getline(std::cin, line);)
    guesses.insert(line);
  std::vector<Gpu> gpus;
  std::unique_ptr<MCSubtargetInfo> any = probe.subtarget("", "");
  for (const SubtargetSubTypeKV &each : any->getAllProcessorDescriptions())
    if (StringRef(each.key()).starts_with("gfx")) {
      gpus.push_back(probe.open_gpu(each.key()));
      dump_constants(gpus.back(), guesses);
    }
  probe.dump_matches(gpus);
  probe.dump_aliases(gpus, guesses);
  probe.dump_pseudos();
  probe.dump_classes();
}
