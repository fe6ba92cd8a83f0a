//! Makes the kernel bring all of a sandbox's outgoing TCP to one listener, and refuse all else.
//!
//! Every packet stays on the loopback interface, so without a carrier nothing gets out. For IPv4,
//! this is what the following commands would do:
//!
//! ```text
//! nft add rule prerouting ip daddr != 127.0.0.0/8 meta l4proto tcp tproxy to LISTENER accept
//! nft add rule prerouting ip daddr != 127.0.0.0/8 meta l4proto tcp reject with tcp reset
//! nft add rule output ip daddr != 127.0.0.0/8 meta l4proto != tcp drop
//! ip address add 127.0.0.2/32 dev lo
//! ip route add default dev lo src 127.0.0.1
//! ```

mod filter;
mod linux;
mod netlink;

use std::{
    ffi::c_int,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

pub use self::{
    filter::{Instruction, MARK, hold_syns, show_syns},
    netlink::Batch,
};
use self::{
    linux::{
        NFT_CMP_EQ, NFT_CMP_NEQ, NFT_MSG_DELTABLE, NFT_MSG_NEWCHAIN, NFT_MSG_NEWRULE,
        NFT_MSG_NEWTABLE, NFT_REG_1, NFT_REG_2, NLM_F_CREATE, NLM_F_REPLACE,
    },
    netlink::Body,
};

/// The loopback address of each family.
pub const LOOPBACKS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

const TABLE: &str = "sandplug";
const LOOPBACK_INDEX: u32 = 1;

// From `linux/netfilter/nf_tables.h`, where each has the prefix `NFTA_`.
const TABLE_NAME: u16 = 1;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const HOOK_HOOKNUM: u16 = 1;
const HOOK_PRIORITY: u16 = 2;
const RULE_CHAIN: u16 = 2;
const RULE_EXPRESSIONS: u16 = 4;
const LIST_ELEM: u16 = 1;
const EXPR_NAME: u16 = 1;
const EXPR_DATA: u16 = 2;
const DATA_VALUE: u16 = 1;
const DATA_VERDICT: u16 = 2;
const VERDICT_CODE: u16 = 1;
const CMP_SREG: u16 = 1;
const CMP_OP: u16 = 2;
const CMP_DATA: u16 = 3;
const IMMEDIATE_DREG: u16 = 1;
const IMMEDIATE_DATA: u16 = 2;
const META_DREG: u16 = 1;
const META_KEY: u16 = 2;
const PAYLOAD_DREG: u16 = 1;
const PAYLOAD_BASE: u16 = 2;
const PAYLOAD_OFFSET: u16 = 3;
const PAYLOAD_LEN: u16 = 4;
const REJECT_TYPE: u16 = 1;
const TPROXY_FAMILY: u16 = 1;
const TPROXY_REG_ADDR: u16 = 2;
const TPROXY_REG_PORT: u16 = 3;

/// What differs between IPv4 and IPv6.
struct Family {
    /// The same in `AF_*` and in `NFPROTO_*`.
    number: u8,
    loopback: &'static [u8],
    /// How many of its bytes every loopback address shares.
    loopback_prefix: u8,
    /// Where a packet has its destination.
    destination_offset: c_int,
    /// With only `loopback`, the C library would refuse some lookups for this family.
    second_address: &'static [u8],
    /// IPv6 turns an ordinary route to the loopback interface into a refusal.
    route_type: u8,
}

const IPV4: Family = Family {
    number: 2,
    loopback: &Ipv4Addr::LOCALHOST.octets(),
    loopback_prefix: 1,
    destination_offset: 16,
    second_address: &Ipv4Addr::new(127, 0, 0, 2).octets(),
    route_type: linux::RTN_UNICAST,
};

const IPV6: Family = Family {
    number: 10,
    loopback: &Ipv6Addr::LOCALHOST.octets(),
    loopback_prefix: 16,
    destination_offset: 24,
    second_address: &Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1).octets(),
    route_type: linux::RTN_LOCAL,
};

/// Diverts the family of `listener` to it, in place of what an earlier carrier has set up.
pub fn divert_to(listener: SocketAddr) -> [Batch; 2] {
    let family = if listener.is_ipv4() { &IPV4 } else { &IPV6 };
    let routing = [family.address(), family.default_route()];
    [
        Batch {
            protocol: linux::NETLINK_NETFILTER,
            requests: family.table(listener.port()).concat(),
        },
        Batch { protocol: linux::NETLINK_ROUTE, requests: routing.concat() },
    ]
}

impl Family {
    fn table(&self, port: u16) -> Vec<Vec<u8>> {
        let tproxy = Body::default()
            .number(TPROXY_FAMILY, self.number.into())
            .number(TPROXY_REG_ADDR, NFT_REG_1)
            .number(TPROXY_REG_PORT, NFT_REG_2);
        let divert = (self.outgoing(NFT_CMP_EQ))
            .load(NFT_REG_1, &value(self.loopback))
            .load(NFT_REG_2, &value(&port.to_be_bytes()))
            .then("tproxy", &tproxy)
            .verdict(linux::NF_ACCEPT);
        // This is reached only when there is no listener.
        let reset = Body::default().number(REJECT_TYPE, linux::NFT_REJECT_TCP_RST);
        let reset = self.outgoing(NFT_CMP_EQ).then("reject", &reset);
        let refuse = self.outgoing(NFT_CMP_NEQ).verdict(linux::NF_DROP);

        let mut batch = vec![batch_mark(linux::NFNL_MSG_BATCH_BEGIN)];
        // Only a table that exists can be deleted.
        for action in [NFT_MSG_NEWTABLE, NFT_MSG_DELTABLE, NFT_MSG_NEWTABLE] {
            batch.push(change(action, self.in_table()));
        }
        let chains = [
            ("prerouting", linux::NF_INET_PRE_ROUTING, vec![divert, reset]),
            ("output", linux::NF_INET_LOCAL_OUT, vec![refuse]),
        ];
        for (name, hook, rules) in chains {
            let hook = Body::default().number(HOOK_HOOKNUM, hook).number(HOOK_PRIORITY, 0);
            let chain = self.in_table().text(CHAIN_NAME, name).nested(CHAIN_HOOK, &hook);
            batch.push(change(NFT_MSG_NEWCHAIN, chain));
            batch.extend(rules.iter().map(|Expressions(steps)| {
                change(
                    NFT_MSG_NEWRULE,
                    self.in_table().text(RULE_CHAIN, name).nested(RULE_EXPRESSIONS, steps),
                )
            }));
        }
        batch.push(batch_mark(linux::NFNL_MSG_BATCH_END));
        batch
    }

    /// A `struct nfgenmsg`, and the attribute by which tables, chains and rules all name a table.
    fn in_table(&self) -> Body {
        Body::after(&[self.number, 0, 0, 0]).text(TABLE_NAME, TABLE)
    }

    /// Matches packets that are not for loopback, and that are, or are not, TCP.
    fn outgoing(&self, tcp_comparison: c_int) -> Expressions {
        let destination = Body::default()
            .number(PAYLOAD_DREG, NFT_REG_1)
            .number(PAYLOAD_BASE, linux::NFT_PAYLOAD_NETWORK_HEADER)
            .number(PAYLOAD_OFFSET, self.destination_offset)
            .number(PAYLOAD_LEN, self.loopback_prefix.into());
        let protocol =
            Body::default().number(META_DREG, NFT_REG_1).number(META_KEY, linux::NFT_META_L4PROTO);
        Expressions::default()
            .then("payload", &destination)
            .compare(NFT_CMP_NEQ, self.loopback.split_at(self.loopback_prefix.into()).0)
            .then("meta", &protocol)
            .compare(tcp_comparison, &[etherparse::IpNumber::TCP.0])
    }

    fn address(&self) -> Vec<u8> {
        let prefix = if self.number == IPV4.number { 32 } else { 128 };
        // A `struct ifaddrmsg`.
        let header = [[self.number, prefix, 0, linux::RT_SCOPE_HOST], LOOPBACK_INDEX.to_le_bytes()];
        (Body::after(header.as_flattened()).bytes(linux::IFA_LOCAL, self.second_address))
            .request(linux::RTM_NEWADDR.into(), NLM_F_CREATE | NLM_F_REPLACE)
    }

    fn default_route(&self) -> Vec<u8> {
        // A `struct rtmsg`.
        let route =
            [linux::RT_TABLE_MAIN, linux::RTPROT_STATIC, linux::RT_SCOPE_LINK, self.route_type];
        Body::after([[self.number, 0, 0, 0], route, [0; 4]].as_flattened())
            .bytes(linux::RTA_OIF, &LOOPBACK_INDEX.to_le_bytes())
            .bytes(linux::RTA_PREFSRC, self.loopback)
            .request(linux::RTM_NEWROUTE.into(), NLM_F_CREATE | NLM_F_REPLACE)
    }
}

/// The steps of one rule.
#[derive(Default)]
struct Expressions(Body);

impl Expressions {
    fn then(self, name: &str, data: &Body) -> Self {
        let expression = Body::default().text(EXPR_NAME, name).nested(EXPR_DATA, data);
        Self(self.0.nested(LIST_ELEM, &expression))
    }

    fn load(self, register: c_int, data: &Body) -> Self {
        let load = Body::default().number(IMMEDIATE_DREG, register).nested(IMMEDIATE_DATA, data);
        self.then("immediate", &load)
    }

    fn verdict(self, code: c_int) -> Self {
        let verdict = Body::default().number(VERDICT_CODE, code);
        self.load(linux::NFT_REG_VERDICT, &Body::default().nested(DATA_VERDICT, &verdict))
    }

    fn compare(self, comparison: c_int, with: &[u8]) -> Self {
        let test = Body::default().number(CMP_SREG, NFT_REG_1).number(CMP_OP, comparison);
        self.then("cmp", &test.nested(CMP_DATA, &value(with)))
    }
}

fn value(bytes: &[u8]) -> Body {
    Body::default().bytes(DATA_VALUE, bytes)
}

fn change(action: c_int, body: Body) -> Vec<u8> {
    let flags = if action == NFT_MSG_DELTABLE { 0 } else { NLM_F_CREATE | linux::NLM_F_APPEND };
    body.request(linux::NFNL_SUBSYS_NFTABLES << 8 | action, flags)
}

fn batch_mark(kind: c_int) -> Vec<u8> {
    // A `struct nfgenmsg` that ends with the subsystem.
    Body::after(&linux::NFNL_SUBSYS_NFTABLES.to_be_bytes()).request(kind, 0)
}
