//! A sandbox's DNS queries, and our answers.

use std::net::Ipv4Addr;

use hickory_proto::{
    op::{Message, MessageType, OpCode, ResponseCode},
    rr::{DNSClass, Name, RData, Record, RecordType},
};
use sandplug_sandbox::{Destination, Hosts};

const TTL_SECONDS: u32 = 30;

pub(crate) struct Query {
    message: Message,
    name: Name,
    kind: RecordType,
}

#[derive(Clone, Copy)]
pub(crate) enum Answer {
    Address(Ipv4Addr),
    /// The name exists, but has no record of that kind.
    Empty,
    NoSuchName,
    TryAgain,
}

impl Query {
    /// Nothing for what is not one ordinary question.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let message = Message::from_vec(bytes).ok()?;
        let [question] = message.queries.as_slice() else { return None };
        let (name, kind) = (question.name().clone(), question.query_type());
        let is_ordinary = message.metadata.message_type == MessageType::Query
            && message.metadata.op_code == OpCode::Query
            && question.query_class() == DNSClass::IN;
        is_ordinary.then_some(Self { message, name, kind })
    }

    /// As network rules write it. Nothing for what no rule could name.
    pub(crate) fn name(&self) -> Option<String> {
        match self.name.to_ascii().parse::<Destination>().ok()?.hosts() {
            Hosts::Name(name) => Some(name.clone()),
            _ => None,
        }
    }

    /// Whether it asks for an IPv4 address. A lookup has one such query, beside any others.
    pub(crate) fn is_for_address(&self) -> bool {
        self.kind == RecordType::A
    }

    pub(crate) fn answer(&self, answer: Answer) -> Option<Vec<u8>> {
        let mut response = Message::response(self.message.metadata.id, OpCode::Query);
        response.metadata.recursion_desired = self.message.metadata.recursion_desired;
        response.metadata.recursion_available = true;
        response.queries.clone_from(&self.message.queries);
        match answer {
            Answer::Address(address) => {
                let data = RData::A(address.into());
                response.answers.push(Record::from_rdata(self.name.clone(), TTL_SECONDS, data));
            }
            Answer::Empty => {}
            Answer::NoSuchName => response.metadata.response_code = ResponseCode::NXDomain,
            Answer::TryAgain => response.metadata.response_code = ResponseCode::ServFail,
        }
        response.to_vec().ok()
    }
}
