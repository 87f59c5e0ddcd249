//! Which addresses an endpoint may be dialled at.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;

use crate::error::Error;

/// The blocks of IANA's special-purpose registries that are not globally reachable, and multicast.
const SPECIAL: [&str; 18] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/4",
    "240.0.0.0/4",
    "2001::/23",
    "2001:db8::/32",
    "3fff::/20",
];

/// IPv4 carried in IPv6 through a relay: NAT64, Teredo and 6to4.
const RELAYED: [&str; 4] = ["64:ff9b::/96", "64:ff9b:1::/48", "2001::/32", "2002::/16"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reach {
    Public,
    Private,
    /// May lead to either, so it gets the restrictions of both.
    Indirect,
}

fn reach(address: IpAddr) -> Reach {
    fn parse(blocks: &[&str]) -> Vec<IpNet> {
        blocks.iter().map(|block| block.parse().expect("a constant CIDR")).collect()
    }
    static SPECIAL_NETS: LazyLock<Vec<IpNet>> = LazyLock::new(|| parse(&SPECIAL));
    static RELAYED_NETS: LazyLock<Vec<IpNet>> = LazyLock::new(|| parse(&RELAYED));

    let plain = address.to_canonical();
    let outside_global_unicast = matches!(plain, IpAddr::V6(v6) if v6.segments()[0] >> 13 != 0b001);
    if contains(&RELAYED_NETS, plain) {
        Reach::Indirect
    } else if outside_global_unicast || contains(&SPECIAL_NETS, plain) {
        Reach::Private
    } else if plain != address {
        Reach::Indirect
    } else {
        Reach::Public
    }
}

fn contains(networks: &[IpNet], address: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&address))
}

#[derive(Clone, Debug, Default)]
pub struct AddressPolicy {
    pub allow_private: bool,
    /// Set for an http URL, unless the operator allows http to any address.
    pub require_private: bool,
    /// When not empty, only these networks. It never widens the two rules above.
    pub networks: Vec<IpNet>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    Private,
    PublicWithoutTls,
    OutsideNetworks,
}

impl AddressPolicy {
    pub fn judge(&self, address: IpAddr) -> Verdict {
        let reach = reach(address);
        if reach != Reach::Public && !self.allow_private {
            Verdict::Private
        } else if reach != Reach::Private && self.require_private {
            Verdict::PublicWithoutTls
        } else if !self.networks.is_empty() && !contains(&self.networks, address.to_canonical()) {
            Verdict::OutsideNetworks
        } else {
            Verdict::Allowed
        }
    }

    pub fn allows_everything(&self) -> bool {
        self.allow_private && !self.require_private && self.networks.is_empty()
    }

    /// Refuses `host` if any one of its addresses is not allowed.
    pub fn check(&self, host: &str, addresses: &[IpAddr]) -> Result<(), Error> {
        for &address in addresses {
            let (message, hint) = match self.judge(address) {
                Verdict::Allowed => continue,
                Verdict::Private => (
                    "endpoint URL resolves to a private address",
                    "To deliver inside your own network, pass allow_private_network => true.",
                ),
                Verdict::PublicWithoutTls => (
                    "endpoint URL uses http but resolves to a public address",
                    "Use an https URL, or turn on angarium.allow_http.",
                ),
                Verdict::OutsideNetworks => (
                    "endpoint URL resolves to an address outside allowed_networks",
                    "Add the address to the endpoint's allowed_networks.",
                ),
            };
            return Err(Error::invalid(message, hint).with_detail(format!("{host:?} is {address}.")));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Ipv6Addr};

    use proptest::prelude::*;

    use super::*;

    fn judge(policy: &AddressPolicy, address: &str) -> Verdict {
        policy.judge(address.parse().unwrap())
    }

    #[test]
    fn all_that_is_not_globally_routable_is_blocked() {
        let blocked = "0.0.0.0 0.255.255.255 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 \
            169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 \
            198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 239.1.1.1 240.0.0.1 \
            255.255.255.255 :: ::1 ::127.0.0.1 ::8.8.8.8 ::ffff:127.0.0.1 ::ffff:8.8.8.8 \
            64:ff9b::7f00:1 64:ff9b:1::1 100::1 2001::1 2001:2::1 2001:db8::1 2002:7f00:1:: \
            3fff::1 5f00::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for address in blocked.split_whitespace() {
            assert_eq!(judge(&AddressPolicy::default(), address), Verdict::Private, "{address}");
        }
    }

    #[test]
    fn the_neighbours_of_blocked_ranges_are_allowed() {
        let allowed = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 \
            172.32.0.0 192.0.1.0 198.17.255.255 198.20.0.0 223.255.255.255 2001:200::1 2003::1 2606::1";
        for address in allowed.split_whitespace() {
            assert_eq!(judge(&AddressPolicy::default(), address), Verdict::Allowed, "{address}");
        }
    }

    #[test]
    fn allowed_networks_only_narrow() {
        let mut policy =
            AddressPolicy { networks: vec!["10.0.5.0/24".parse().unwrap()], ..Default::default() };
        assert_eq!(judge(&policy, "10.0.5.1"), Verdict::Private);
        assert_eq!(judge(&policy, "8.8.8.8"), Verdict::OutsideNetworks);
        policy.allow_private = true;
        assert_eq!(judge(&policy, "10.0.5.1"), Verdict::Allowed);
        assert_eq!(judge(&policy, "::ffff:10.0.5.1"), Verdict::Allowed);
        assert_eq!(judge(&policy, "10.0.6.1"), Verdict::OutsideNetworks);
    }

    #[test]
    fn http_stays_inside_the_private_network() {
        let policy = AddressPolicy { allow_private: true, require_private: true, networks: vec![] };
        assert_eq!(judge(&policy, "192.168.0.1"), Verdict::Allowed);
        for address in ["8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::808:808", "2002:808:808::"] {
            assert_eq!(judge(&policy, address), Verdict::PublicWithoutTls, "{address}");
        }
    }

    #[test]
    fn one_disallowed_answer_refuses_the_host() {
        let answers = ["8.8.8.8".parse().unwrap(), "::1".parse().unwrap()];
        let refusal = AddressPolicy::default().check("mixed.test", &answers).unwrap_err();
        assert_eq!(refusal.detail.unwrap(), "\"mixed.test\" is ::1.");
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn ipv4_is_blocked_in_every_ipv6_wrapping(bits: u32) {
            let (v4, wide) = (Ipv4Addr::from_bits(bits), u128::from(bits));
            for v6 in [
                v4.to_ipv6_mapped(),
                v4.to_ipv6_compatible(),
                Ipv6Addr::from_bits(0x0064_ff9b << 96 | wide),
                Ipv6Addr::from_bits(0x2002 << 112 | wide << 80),
                Ipv6Addr::from_bits(0x2001 << 112 | u128::from(!bits)),
            ] {
                prop_assert_eq!(AddressPolicy::default().judge(v6.into()), Verdict::Private);
            }
        }
    }
}
