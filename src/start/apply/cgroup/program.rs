//! Device programs as data: writing the part that allows our nodes, and working out what a program
//! would answer.
//!
//! A program gets three words in register 1: `access << 16 | type`, major and minor. It returns 1
//! to allow.

use anyhow::{Result, bail};

use crate::host::DeviceNumber;
use crate::sys::Instruction;

const CHARACTER_DEVICE: u32 = 2;
const READ_WRITE: u32 = (2 | 4) << 16;

// An opcode is a class, an operation, and a bit for "the operand is a register".
const CLASS: u8 = 0x07;
const ALU32: u8 = 0x04;
const JUMP: u8 = 0x05;
const JUMP32: u8 = 0x06;
const ALU64: u8 = 0x07;
const FROM_REGISTER: u8 = 0x08;
const OPERATION: u8 = 0xf0;
const ADD: u8 = 0x00;
const SUBTRACT: u8 = 0x10;
const OR: u8 = 0x40;
const AND: u8 = 0x50;
const SHIFT_LEFT: u8 = 0x60;
const SHIFT_RIGHT: u8 = 0x70;
const MOVE: u8 = 0xb0;
const ALWAYS: u8 = 0x00;
const IF_EQUAL: u8 = 0x10;
const IF_GREATER: u8 = 0x20;
const IF_ANY_BIT: u8 = 0x40;
const IF_NOT_EQUAL: u8 = 0x50;
const LOAD_WORD: u8 = 0x61;
const EXIT: u8 = 0x95;

// The words of a program's context.
const ACCESS_AND_TYPE: i16 = 0;
const MAJOR: i16 = 1;
const MINOR: i16 = 2;

/// Instructions that allow reading and writing `numbers`, which must be sorted. For any other
/// access they run on into what follows them, with register 1 intact.
pub(crate) fn allowing(numbers: &[DeviceNumber]) -> Result<Vec<Instruction>> {
    let mut blocks = Vec::new();
    for run in numbers.chunk_by(are_consecutive) {
        let Some(first) = run.first() else { continue };
        // Each block loads afresh: carrying a register across would make the verifier's work
        // quadratic.
        blocks.extend([
            load(MAJOR),
            skip_if(IF_NOT_EQUAL, first.major, 5),
            load(MINOR),
            instruction(ALU32 | SUBTRACT, 2, 0, 0, first.minor),
            skip_if(IF_GREATER, run.len() as u32 - 1, 2),
            instruction(ALU64 | MOVE, 0, 0, 0, 1),
            instruction(EXIT, 0, 0, 0, 0),
        ]);
    }
    let Ok(all_blocks) = blocks.len().try_into() else {
        bail!("too many scattered device numbers for one program");
    };
    let guard = [
        load(ACCESS_AND_TYPE),
        instruction(ALU32 | AND, 2, 0, 0, !READ_WRITE),
        skip_if(IF_NOT_EQUAL, CHARACTER_DEVICE, all_blocks),
    ];
    Ok([&guard[..], &blocks].concat())
}

fn are_consecutive(a: &DeviceNumber, b: &DeviceNumber) -> bool {
    a.major == b.major && a.minor.checked_add(1) == Some(b.minor)
}

/// Loads a word of the context into register 2.
fn load(word: i16) -> Instruction {
    instruction(LOAD_WORD, 2, 1, 4 * word, 0)
}

/// Compares register 2 with `value`, and skips `count` instructions if the condition holds.
fn skip_if(condition: u8, value: u32, count: i16) -> Instruction {
    instruction(JUMP | condition, 2, 0, count, value)
}

/// Whether the program lets `number` be opened for reading and writing. `None` if it uses
/// instructions that those of runc, crun and systemd do not.
pub(crate) fn allows(program: &[Instruction], number: DeviceNumber) -> Option<bool> {
    run(
        program,
        [READ_WRITE | CHARACTER_DEVICE, number.major, number.minor],
    )
}

/// A small interpreter. It follows only forward jumps, so it always ends.
fn run(program: &[Instruction], context: [u32; 3]) -> Option<bool> {
    let mut registers = [0_u64; 16];
    let mut context_is_intact = true;
    let mut next = 0;
    loop {
        let instruction = program.get(next)?;
        next += 1;
        let (code, offset) = (instruction.code, instruction.offset);
        let (destination, source) = destination_and_source(instruction);
        let (left, right) = operands(instruction, &registers)?;
        let result = match code & CLASS {
            _ if code == EXIT => return Some(registers.first()? & 1 == 1),
            _ if code == LOAD_WORD && source == 1 && context_is_intact && offset % 4 == 0 => {
                u64::from(*context.get(usize::try_from(offset / 4).ok()?)?)
            }
            ALU32 | ALU64 if offset == 0 => calculate(code & OPERATION, left, right)? & mask(code),
            JUMP | JUMP32 if code != JUMP32 | ALWAYS => {
                if holds(code & OPERATION, left, right)? {
                    next += usize::try_from(offset).ok()?;
                }
                continue;
            }
            _ => return None,
        };
        if destination == 1 {
            context_is_intact = false;
        }
        *registers.get_mut(destination)? = result;
    }
}

fn destination_and_source(instruction: &Instruction) -> (usize, usize) {
    let low = usize::from(instruction.registers & 0xf);
    let high = usize::from(instruction.registers >> 4);
    if cfg!(target_endian = "little") {
        (low, high)
    } else {
        (high, low)
    }
}

fn operands(instruction: &Instruction, registers: &[u64]) -> Option<(u64, u64)> {
    let (destination, source) = destination_and_source(instruction);
    let left = *registers.get(destination)?;
    let right = if instruction.code & FROM_REGISTER == 0 {
        i64::from(instruction.immediate) as u64
    } else {
        *registers.get(source)?
    };
    let mask = mask(instruction.code);
    Some((left & mask, right & mask))
}

/// The bits of a register that an instruction works on.
fn mask(code: u8) -> u64 {
    match code & CLASS {
        ALU32 | JUMP32 => u64::from(u32::MAX),
        _ => u64::MAX,
    }
}

fn calculate(operation: u8, left: u64, right: u64) -> Option<u64> {
    match operation {
        ADD => Some(left.wrapping_add(right)),
        SUBTRACT => Some(left.wrapping_sub(right)),
        OR => Some(left | right),
        AND => Some(left & right),
        SHIFT_LEFT => left.checked_shl(right.try_into().ok()?),
        SHIFT_RIGHT => left.checked_shr(right.try_into().ok()?),
        MOVE => Some(right),
        _ => None,
    }
}

fn holds(condition: u8, left: u64, right: u64) -> Option<bool> {
    match condition {
        ALWAYS => Some(true),
        IF_EQUAL => Some(left == right),
        IF_NOT_EQUAL => Some(left != right),
        IF_GREATER => Some(left > right),
        IF_ANY_BIT => Some(left & right != 0),
        _ => None,
    }
}

fn instruction(code: u8, destination: u8, source: u8, offset: i16, immediate: u32) -> Instruction {
    let registers = if cfg!(target_endian = "little") {
        source << 4 | destination
    } else {
        destination << 4 | source
    };
    Instruction {
        code,
        registers,
        offset,
        immediate: immediate as i32,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_front_of_deny_all(numbers: &[&str]) -> Vec<Instruction> {
        let numbers: Vec<_> = numbers
            .iter()
            .map(|number| number.parse().unwrap())
            .collect();
        let deny_all = vec![
            instruction(ALU64 | MOVE, 0, 0, 0, 0),
            instruction(EXIT, 0, 0, 0, 0),
        ];
        [allowing(&numbers).unwrap(), deny_all].concat()
    }

    #[test]
    fn allows_the_numbers_and_not_their_neighbours() {
        let given = ["10:58", "231:192", "231:193", "231:195"];
        let program = in_front_of_deny_all(&given);
        for number in [
            "10:57", "10:59", "10:192", "231:58", "231:191", "231:194", "231:196",
        ]
        .iter()
        .chain(&given)
        {
            assert_eq!(
                allows(&program, number.parse().unwrap()),
                Some(given.contains(number)),
                "{number}"
            );
        }
    }

    #[test]
    fn allows_neither_mknod_nor_a_block_device() {
        let program = in_front_of_deny_all(&["231:192"]);
        assert_eq!(
            run(&program, [2 << 16 | CHARACTER_DEVICE, 231, 192]),
            Some(true)
        );
        assert_eq!(
            run(&program, [1 << 16 | CHARACTER_DEVICE, 231, 192]),
            Some(false)
        );
        assert_eq!(run(&program, [READ_WRITE | 1, 231, 192]), Some(false));
    }

    #[test]
    fn gives_no_answer_for_a_helper_call_or_a_loop() {
        for odd in [
            instruction(0x85, 0, 0, 0, 1),
            instruction(JUMP | ALWAYS, 0, 0, -1, 0),
        ] {
            assert_eq!(
                allows(
                    &[odd, instruction(EXIT, 0, 0, 0, 0)],
                    "1:3".parse().unwrap()
                ),
                None
            );
        }
    }
}
