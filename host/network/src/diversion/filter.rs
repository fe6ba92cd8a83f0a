//! The socket filters by which a SYN is held until its server has answered.

use std::net::IpAddr;

use super::linux::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_B, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, SKF_AD_MARK,
    SKF_AD_OFF,
};

/// The `SO_MARK` of the packets that the carrier sends.
pub const MARK: u32 = 1;
/// Where a TCP header has its flags, and what they are in a first SYN, without those for ECN.
const FLAGS_OFFSET: u32 = 13;
const ONLY_SYN: u32 = 0x02;
const WITHOUT_ECN: u32 = 0x3F;

/// A `struct sock_filter` that goes on to the next if its test holds.
#[derive(Clone, Copy)]
pub struct Instruction {
    /// The opcode.
    pub code: u16,
    /// How many instructions to skip if its test fails.
    pub skip_if_not: u8,
    /// The operand.
    pub value: u32,
}

/// Makes a socket that is about to listen accept only the SYNs that have the [`MARK`].
pub fn hold_syns() -> [Instruction; 7] {
    filter(0, false)
}

/// Makes a packet socket for the family of `loopback` receive only the SYNs that lack the [`MARK`].
pub fn show_syns(loopback: IpAddr) -> [Instruction; 7] {
    filter(if loopback.is_ipv4() { 20 } else { 40 }, true)
}

/// Keeps either the unmarked SYNs or all else, of packets whose TCP header starts at `tcp_offset`.
fn filter(tcp_offset: u32, keeps_syns: bool) -> [Instruction; 7] {
    let step = |code, skip_if_not, value| Instruction { code, skip_if_not, value };
    let keep = |is_kept| step(BPF_RET | BPF_K, 0, if is_kept { u32::MAX } else { 0 });
    let mark = (SKF_AD_OFF + SKF_AD_MARK).cast_unsigned();
    [
        step(BPF_LD | BPF_B | BPF_ABS, 0, tcp_offset + FLAGS_OFFSET),
        step(BPF_ALU | BPF_AND | BPF_K, 0, WITHOUT_ECN),
        step(BPF_JMP | BPF_JEQ | BPF_K, 3, ONLY_SYN),
        step(BPF_LD | BPF_W | BPF_ABS, 0, mark),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, 0),
        keep(keeps_syns),
        keep(!keeps_syns),
    ]
}
