// As much of llvm-mc's command line as wavefence uses to assemble, for AMDGPU alone.
#include "llvm/MC/MCAsmBackend.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCObjectFileInfo.h"
#include "llvm/MC/MCObjectWriter.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptionsCommandFlags.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/VirtualFileSystem.h"

using namespace llvm;

static mc::RegisterMCTargetOptionsFlags library_flags;
static cl::opt<std::string> input(cl::Positional, cl::init("-"));
static cl::opt<std::string> output("o", cl::init("-"));
static cl::opt<std::string> given_triple("triple"), gpu("mcpu"), features("mattr"), filetype("filetype");
static cl::opt<bool> shows_encoding("show-encoding");
static cl::list<std::string> folders("I"), symbols("defsym");

template <typename T> static std::unique_ptr<T> own(T *pointer) { return std::unique_ptr<T>(pointer); }

[[noreturn]] static void fail(const Twine &message) {
  errs() << "llvm-mc: error: " << message << "\n";
  exit(1);
}

int main(int argc, char **argv) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmParser();
  cl::ParseCommandLineOptions(argc, argv);
  Triple triple(Triple::normalize(given_triple));
  std::string message;
  const Target *target = TargetRegistry::lookupTarget(triple, message);
  auto text = MemoryBuffer::getFileOrSTDIN(input);
  if (!target || !text)
    fail(target ? input + ": " + text.getError().message() : message);
  std::error_code error;
  raw_fd_ostream out(output, error);
  if (error)
    fail(output + ": " + error.message());
  SourceMgr sources(vfs::getRealFileSystem());
  sources.AddNewSourceBuffer(std::move(*text), SMLoc());
  sources.setIncludeDirs(folders);

  MCTargetOptions options = mc::InitMCTargetOptionsFromFlags();
  options.AsmVerbose = true;
  options.ShowMCEncoding = shows_encoding;
  auto registers = own(target->createMCRegInfo(triple));
  auto info = own(target->createMCAsmInfo(*registers, triple, options));
  auto subtarget = own(target->createMCSubtargetInfo(triple, gpu, features));
  auto opcodes = own(target->createMCInstrInfo());
  if (!subtarget)
    fail("cannot read the features " + features);
  MCContext context(triple, *info, *registers, *subtarget, &sources);
  auto sections = own(target->createMCObjectFileInfo(context, false));
  context.setObjectFileInfo(sections.get());
  if (options.DwarfVersion)
    context.setDwarfVersion(options.DwarfVersion);

  auto backend = own(target->createMCAsmBackend(*subtarget, *registers, options));
  auto emitter = own(target->createMCCodeEmitter(*opcodes, context));
  buffer_ostream seekable(out);
  std::unique_ptr<MCStreamer> streamer;
  if (filetype == "obj") {
    auto writer = backend->createObjectWriter(seekable);
    streamer.reset(target->createMCObjectStreamer(triple, context, std::move(backend), std::move(writer),
                                                  std::move(emitter), *subtarget));
  } else {
    auto printer = own(target->createMCInstPrinter(triple, 0, *info, *opcodes, *registers));
    streamer.reset(target->createAsmStreamer(context, std::make_unique<formatted_raw_ostream>(seekable),
                                             std::move(printer), std::move(emitter), std::move(backend)));
  }
  auto parser = own(createMCAsmParser(sources, context, *streamer, *info));
  auto instructions = own(target->createMCAsmParser(*subtarget, *parser, *opcodes));
  parser->setTargetParser(*instructions);
  for (StringRef definition : symbols) {
    auto [name, digits] = definition.split('=');
    int64_t value;
    if (digits.getAsInteger(0, value))
      fail("expected NAME=NUMBER, not " + definition);
    context.setSymbolValue(*streamer, name, value);
  }
  return parser->Run(false);
}
