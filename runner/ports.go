package runner

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/pod"
)

// findPorts reads each -p REPLICA:PORT[:LOCAL].
func (d *draft) findPorts() error {
	for _, flag := range d.request.Publish {
		parts := strings.Split(flag, ":")
		if len(parts) < 2 || len(parts) > 3 {
			return badInput("-p %s: write it as REPLICA:PORT or REPLICA:PORT:LOCAL, such as chief-0:6006", flag)
		}
		p := pod.PublishedPort{Replica: strings.ToLower(parts[0]), Port: portNumber(parts[1]), Local: portNumber(parts[len(parts)-1])}
		switch {
		case p.Port == 0 || p.Local == 0:
			return badInput("-p %s: a port is a number from 1 to %d", flag, math.MaxUint16)
		case slices.ContainsFunc(d.setup.Local.Publish, func(other pod.PublishedPort) bool { return other.Local == p.Local }):
			return badInput("-p %s: the local port %d is given twice; add :LOCAL to choose another", flag, p.Local)
		}
		if err := d.checkReplica("-p "+flag, p.Replica); err != nil {
			return err
		}
		d.setup.Local.Publish = append(d.setup.Local.Publish, p)
	}
	return nil
}

// portNumber is zero for anything but a port.
func portNumber(text string) int {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

// checkPorts overlooks those of a run that is about to be replaced.
func (d *draft) checkPorts(leaving []pod.PublishedPort) error {
	for _, p := range d.setup.Local.Publish {
		freed := slices.ContainsFunc(leaving, func(old pod.PublishedPort) bool { return old.Local == p.Local })
		if !freed && node.PortInUse(p.Local) {
			return badInput("-p %s:%d: the local port %d is in use; choose another, as in -p %[1]s:%[2]d:%[4]d", p.Replica, p.Port, p.Local, p.Local%math.MaxUint16+1)
		}
	}
	return nil
}
