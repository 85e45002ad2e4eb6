"""A program that turns LLVM IR on its input into SPIR-V on its output. It imports nothing of Clearwing's."""

import sys

import llvmlite.binding as llvm


def translate(text: str, triple: str) -> bytes:
    """A full pipeline would make integers of odd widths, which SPIR-V lacks. The device's compiler does the rest."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(opt=0, codemodel="default")
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0)))
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(translate(sys.stdin.buffer.read().decode(), sys.argv[1]))
    except RuntimeError as error:
        sys.exit(str(error))
