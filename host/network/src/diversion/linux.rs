//! Constants of Linux, for hosts that may run something else. On Linux they are checked.

use std::ffi::c_int;

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {$(
        pub(super) const $name: $type = $value;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        const _: () = assert!($name as i128 == libc::$name as i128, stringify!($name));
    )*};
}

// Netlink
constants! {
    NETLINK_ROUTE: c_int = 0;
    NETLINK_NETFILTER: c_int = 12;
    NLA_F_NESTED: c_int = 0x8000;
    NLM_F_REQUEST: c_int = 1;
    NLM_F_REPLACE: c_int = 0x100;
    NLM_F_CREATE: c_int = 0x400;
    NLM_F_APPEND: c_int = 0x800;
}

// Addresses and routes
constants! {
    IFA_LOCAL: u16 = 2;
    RTA_OIF: u16 = 4;
    RTA_PREFSRC: u16 = 7;
    RTM_NEWADDR: u16 = 20;
    RTM_NEWROUTE: u16 = 24;
    RTN_UNICAST: u8 = 1;
    RTN_LOCAL: u8 = 2;
    RTPROT_STATIC: u8 = 4;
    RT_SCOPE_LINK: u8 = 253;
    RT_SCOPE_HOST: u8 = 254;
    RT_TABLE_MAIN: u8 = 254;
}

// nftables
constants! {
    NF_DROP: c_int = 0;
    NF_ACCEPT: c_int = 1;
    NF_INET_PRE_ROUTING: c_int = 0;
    NF_INET_LOCAL_OUT: c_int = 3;
    NFNL_MSG_BATCH_BEGIN: c_int = 16;
    NFNL_MSG_BATCH_END: c_int = 17;
    NFNL_SUBSYS_NFTABLES: c_int = 10;
    NFT_CMP_EQ: c_int = 0;
    NFT_CMP_NEQ: c_int = 1;
    NFT_META_L4PROTO: c_int = 16;
    NFT_MSG_NEWTABLE: c_int = 0;
    NFT_MSG_DELTABLE: c_int = 2;
    NFT_MSG_NEWCHAIN: c_int = 3;
    NFT_MSG_NEWRULE: c_int = 6;
    NFT_PAYLOAD_NETWORK_HEADER: c_int = 1;
    NFT_REG_VERDICT: c_int = 0;
    NFT_REG_1: c_int = 1;
    NFT_REG_2: c_int = 2;
    NFT_REJECT_TCP_RST: c_int = 1;
}

// Socket filters
constants! {
    BPF_LD: u16 = 0;
    BPF_ALU: u16 = 4;
    BPF_JMP: u16 = 5;
    BPF_RET: u16 = 6;
    BPF_W: u16 = 0;
    BPF_B: u16 = 0x10;
    BPF_ABS: u16 = 0x20;
    BPF_K: u16 = 0;
    BPF_JEQ: u16 = 0x10;
    BPF_AND: u16 = 0x50;
    SKF_AD_OFF: c_int = -0x1000;
    SKF_AD_MARK: c_int = 20;
}
