package sandplug

import (
	"sandplug.invalid/sandplug/internal/abi"
	network "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_network"
)

// NetworkRules let a sandbox reach what Allow matches and Deny does not. A rule is
// "*", a name, "*.name", an address or a CIDR range, each with an optional ":port".
type NetworkRules struct {
	// Allow must lie within the policy's sandboxes.network.
	Allow []string
	// Deny always gains the policy's sandboxes.network-deny.
	Deny []string
}

// A Network is what one sandbox may reach.
type Network struct{ sandbox *Sandbox }

// Network returns the way to the sandbox's rules.
func (s *Sandbox) Network() Network { return Network{s} }

// Get returns the rules in force, or rules that permit the same.
func (n Network) Get() (NetworkRules, error) {
	rules, err := ask(func() result[network.NetworkRules] { return network.GetRules(n.sandbox.handle) })
	return NetworkRules(rules), err
}

// Set replaces all rules, and returns once new connections are held to them.
func (n Network) Set(rules NetworkRules) error { return n.set(abi.Some(network.NetworkRules(rules))) }

// Reset goes back to the policy's rules.
func (n Network) Reset() error { return n.set(abi.None[network.NetworkRules]()) }

// A Refusal is something that a sandbox tried to reach, and may not.
type Refusal struct {
	// Destination is "HOST:PORT", or a name alone if its lookup was refused.
	Destination string
	// Message says why, with the policy line that would grant it.
	Message string
}

// Refusals lists what was refused since this tool call began, newest first.
// It needs the feature "network.log".
func (n Network) Refusals() ([]Refusal, error) {
	found, err := ask(func() result[[]network.Refusal] { return network.ListRefusals(n.sandbox.handle) })
	return convert(found, func(r network.Refusal) Refusal { return Refusal(r) }), err
}

func (n Network) set(rules abi.Option[network.NetworkRules]) error {
	return errorOf(ask(func() done { return network.SetRules(n.sandbox.handle, rules) }))
}
