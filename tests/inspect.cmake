# Runs examples/inspect on a plugin, a file and standard input.
file(WRITE declaration.txt "sync func @f(%x: tensor<?xui8>) -> (%output0: f32)\n")

function(expect status pattern)
  execute_process(COMMAND "${INSPECT}" ${ARGN} INPUT_FILE declaration.txt
                  RESULT_VARIABLE found OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(FIND "${output}" "${pattern}" at)
  if(NOT found EQUAL status OR at EQUAL -1)
    message(SEND_ERROR "inspect ${ARGN}: expected ${status} and ${pattern}, found ${found} and ${output}")
  endif()
endfunction()

expect(0 "score: (x: f32[batch,4], w: f32[4], scale: f32 = 1.0) -> f32[batch]" "${PLUGIN}")
expect(0 [=[f32(Named<"x", Ndarray<u8, Dyn>>)]=] --cpp declaration.txt)
expect(0 [=["ndarray","ui8",1,null]=] --json)
expect(0 [=["ndarray","i8",1,null]=] - --iree)
expect(1 "missing.txt: cannot read the file" missing.txt)
expect(1 "cannot read the file" .)
expect(1 "reflection: line 1, column 1: expected JSON" "${CMAKE_CURRENT_LIST_FILE}")
expect(2 "usage:" --yaml)
