package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/docker"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/node/nodelist"
	"github.com/tfrun/tfrun/runner/internal/node/ssh"
	"github.com/tfrun/tfrun/scheduler"
)

// Query says what Survey is to look at.
type Query struct {
	// Engine is this machine's.
	Engine Engine
	// List is empty for just this machine, as the node "local".
	List []nodelist.Entry
	// GPUs are looked for only if they are wanted, so that a broken driver stops no other job.
	GPUs bool
	// Planning makes do without an engine or a driver, and believes in declared GPUs.
	Planning bool
}

// Fleet is the machines that a job may use, open and looked at.
type Fleet struct {
	Conns
	Nodes []scheduler.Node
	// Infos has each machine's engine's.
	Infos []engine.Info
	// Down has the nodes that were left out, and why.
	Down []Finding
	// Warnings say what a plan had to guess.
	Warnings []string
}

// Survey finds each node's capacity. A node that is down is left out, unless
// all are; one that refuses us is an error. The caller closes the fleet.
func Survey(ctx context.Context, q Query) (*Fleet, error) {
	findings, err := Examine(ctx, q)
	if err != nil {
		return nil, err
	}
	fleet := &Fleet{}
	var refusals []error
	machines := map[string]nodelist.Machine{}
	for _, f := range findings {
		if f.Err != nil && len(q.List) > 0 {
			f.Err = fmt.Errorf("%s: %w", f.Conn, f.Err)
		}
		switch {
		case f.Err != nil && q.Planning:
			fleet.Warnings = append(fleet.Warnings, f.Err.Error())
		case f.down() && len(findings) > 1:
			fleet.Down = append(fleet.Down, f)
			f.Conn.Close()
			continue
		case f.Err != nil:
			refusals = append(refusals, f.Err)
		}
		machines[f.host] = fleet.add(f)
	}
	if len(fleet.Conns) == 0 {
		refusals = append(refusals, fleet.WhyDown())
	}
	if err = errors.Join(refusals...); err == nil {
		err = fleet.resolve(q, machines)
	}
	if err != nil {
		fleet.Close()
		return nil, err
	}
	return fleet, nil
}

// WhyDown is nil if no node was left out.
func (f *Fleet) WhyDown() error {
	var errs []error
	for _, down := range f.Down {
		errs = append(errs, down.Err)
	}
	return errors.Join(errs...)
}

// add takes a machine in, or merges it with one that another host has led to.
func (f *Fleet) add(found Finding) nodelist.Machine {
	conn := found.Conn
	twin := slices.IndexFunc(f.Conns, func(other *Conn) bool { return other.ID == conn.ID })
	switch {
	case twin >= 0 && f.Conns[twin].Address == conn.Address:
		f.Conns[twin].Nodes = append(f.Conns[twin].Nodes, conn.Nodes...)
		conn.Close()
	case twin >= 0: // a clone, with the same daemon id and host name
		conn.ID += "/" + conn.Address.String()
		fallthrough
	default:
		f.Conns, f.Infos = append(f.Conns, conn), append(f.Infos, found.Info)
	}
	// Cards are dealt out once for each real machine, and a Unix socket's is this one.
	owner := conn.ID
	if !conn.Remote() {
		owner = ""
	}
	return nodelist.Machine{ID: owner, CPUs: found.Info.CPUs, MemoryBytes: found.Info.MemoryBytes, Arch: found.Info.Arch, GPUs: found.GPUs}
}

func (f *Fleet) resolve(q Query, machines map[string]nodelist.Machine) (err error) {
	entries := slices.DeleteFunc(q.entries(), func(e nodelist.Entry) bool {
		_, up := machines[e.Host]
		return !up
	})
	if f.Nodes, err = nodelist.Resolve(entries, machines, q.Planning); err != nil {
		return err
	}
	for i, n := range f.Nodes {
		f.Nodes[i].Machine = f.Conns[slices.IndexFunc(f.Conns, func(c *Conn) bool { return slices.Contains(c.Nodes, n.Name) })].ID
	}
	return nil
}

func (q Query) entries() []nodelist.Entry {
	if len(q.List) == 0 {
		return []nodelist.Entry{{Name: "local"}}
	}
	return slices.Clone(q.List)
}

// findings has one for each host of the list, with nothing found out yet.
func (q Query) findings() ([]Finding, error) {
	var findings []Finding
	for _, entry := range q.entries() {
		i := slices.IndexFunc(findings, func(f Finding) bool { return f.host == entry.Host })
		if i < 0 {
			machine, err := q.machine(entry)
			if err != nil {
				return nil, exitcode.Errorf(exitcode.BadInput, "the node %s: %w", entry.Name, err)
			}
			conn, err := machine.Connect("", nil)
			if err != nil {
				return nil, err
			}
			i, findings = len(findings), append(findings, Finding{Conn: conn, host: entry.Host})
		}
		f := &findings[i]
		f.Conn.Nodes, f.address = append(f.Conn.Nodes, entry.Name), cmp.Or(f.address, entry.Address)
	}
	return findings, nil
}

func (q Query) machine(entry nodelist.Entry) (Machine, error) {
	own := q.Engine.Docker
	switch {
	case entry.Host == "", own != nil && own.Host == entry.Host:
		return Machine{Engine: q.Engine}, nil
	case q.Engine.Kind == Process:
		return Machine{}, errors.New("it has a host, and the process engine runs only on this machine; use --engine docker")
	}
	endpoint := &docker.Endpoint{Host: entry.Host}
	if own != nil {
		endpoint.ConfigDir = own.ConfigDir
	}
	if strings.HasPrefix(entry.Host, "ssh://") {
		target, err := ssh.Parse(entry.Host)
		if err != nil {
			return Machine{}, fmt.Errorf("its host: %w", err)
		}
		endpoint.SSH = &target
	}
	return Machine{ID: entry.Host, Engine: Engine{Kind: Docker, Docker: endpoint}}, nil
}
