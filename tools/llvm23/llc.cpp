// As much of llc's command line as wavefence and its comparisons use, for AMDGPU alone.
// The libraries register the passes' own flags, -mcpu, -filetype, and those that start and stop the pipeline.
#include "llvm/Analysis/RuntimeLibcallInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/CodeGen/CommandFlags.h"
#include "llvm/CodeGen/MIRParser/MIRParser.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/InitializePasses.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetLoweringObjectFile.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

static codegen::RegisterCodeGenFlags library_flags;
static cl::opt<std::string> input(cl::Positional, cl::init("-"));
static cl::opt<std::string> output("o", cl::init("-"));
static cl::opt<std::string> language("x");
static cl::opt<std::string> given_triple("mtriple");
static cl::opt<char> level("O", cl::Prefix, cl::init('2'));
static cl::list<std::string> only_passes("run-pass", cl::CommaSeparated);

[[noreturn]] static void fail(const Twine &message) {
  errs() << "llc: error: " << message << "\n";
  exit(1);
}

static void register_passes() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
  for (auto add : {initializeCore, initializeAnalysis, initializeCodeGen, initializeScalarOpts,
                   initializeTransformUtils, initializeVectorization})
    add(*PassRegistry::getPassRegistry());
}

static std::unique_ptr<TargetMachine> open_target(Triple triple) {
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(codegen::getMArch(), triple, error);
  std::optional<CodeGenOptLevel> optimization = CodeGenOpt::parseLevel(level);
  if (!target || !optimization)
    fail(target ? "invalid optimization level" : error);
  TargetOptions options = codegen::InitTargetOptionsFromCodeGenFlags(triple);
  options.MCOptions.AsmVerbose = options.MCOptions.PreserveAsmComments = true;
  return std::unique_ptr<TargetMachine>(target->createTargetMachine(
      triple, codegen::getCPUStr(), codegen::getFeaturesStr(), options, codegen::getExplicitRelocModel(),
      codegen::getExplicitCodeModel(), *optimization));
}

static void add_only_passes(legacy::PassManager &passes, TargetMachine &machine,
                            MachineModuleInfoWrapperPass *functions, raw_ostream &out) {
  TargetPassConfig *config = machine.createPassConfig(passes);
  passes.add(config);
  passes.add(functions);
  for (const std::string &name : only_passes) {
    const PassInfo *pass = PassRegistry::getPassRegistry()->getPassInfo(name);
    if (pass)
      passes.add(pass->createPass());
    else if (name != "none")
      fail("run-pass " + name + " is not registered.");
  }
  config->setInitialized();
  passes.add(createPrintMIRPass(out));
  passes.add(createFreeMachineFunctionPass());
}

int main(int argc, char **argv) {
  register_passes();
  cl::ParseCommandLineOptions(argc, argv);

  std::unique_ptr<TargetMachine> machine;
  auto layout_for = [&](StringRef own_triple, StringRef) -> std::optional<std::string> {
    machine = open_target(Triple(given_triple.empty() ? own_triple.str() : Triple::normalize(given_triple)));
    return machine->createDataLayout().getStringRepresentation();
  };
  auto apply_flags = [](Function &function) {
    codegen::setFunctionAttributes(function, codegen::getCPUStr(), codegen::getFeaturesStr());
  };
  LLVMContext context;
  SMDiagnostic problem;
  std::unique_ptr<MIRParser> mir;
  std::unique_ptr<Module> module;
  if (language != "mir" && !StringRef(input).ends_with(".mir"))
    module = parseIRFile(input, problem, context, ParserCallbacks(layout_for));
  else if ((mir = createMIRParserFromFile(input, problem, context, apply_flags)))
    module = mir->parseIRModule(layout_for);
  if (!module) {
    problem.print("llc", errs());
    return 1;
  }
  const Triple &triple = machine->getTargetTriple();
  module->setTargetTriple(triple);
  if (verifyModule(*module, &errs()))
    fail("the module is broken");
  for_each(*module, apply_flags);

  SmallString<0> result;
  raw_svector_ostream out(result);
  {
    legacy::PassManager passes; // its streamers write their last bytes when it ends
    passes.add(new TargetLibraryInfoWrapperPass(triple));
    passes.add(new RuntimeLibraryInfoWrapper(triple));
    auto *functions = new MachineModuleInfoWrapperPass(machine.get());
    if (!only_passes.empty())
      add_only_passes(passes, *machine, functions, out);
    else if (machine->addPassesToEmitFile(passes, out, nullptr, codegen::getFileType(), false, functions))
      fail("this target cannot write that type of file");
    MCContext &assembly = functions->getMMI().getContext();
    machine->getObjFileLowering()->Initialize(assembly, *machine);
    if (mir && mir->parseMachineFunctions(*module, functions->getMMI()))
      return 1;
    passes.run(*module);
    if (assembly.hadError() || context.getDiagHandlerPtr()->HasErrors)
      return 1;
  }
  std::error_code error;
  raw_fd_ostream file(output, error);
  if (error)
    fail(output + ": " + error.message());
  file << result;
}
