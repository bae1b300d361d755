package runner

import (
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/fault"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/spec"
)

// findFaults reads each --fault.
func (d *draft) findFaults() error {
	for _, text := range d.request.Faults {
		f, err := fault.Parse(text)
		if err != nil {
			return badInput("--fault %s: %w", text, err)
		}
		if err := d.checkReplica("--fault "+text, f.Replica); err != nil {
			return err
		}
		d.setup.Options.Faults = append(d.setup.Options.Faults, f)
	}
	return nil
}

func (d *draft) checkReplica(flag, name string) error {
	if slices.ContainsFunc(d.input.Job.Replicas(), func(r spec.Replica) bool { return r.String() == name }) {
		return nil
	}
	return badInput("%s: the job has no replica %q. It has %s", flag, name, strings.Join(replicaRanges(d.input.Job), ", "))
}

// checkFaults refuses what an engine can't do, before the job starts.
func (d *draft) checkFaults(fleet *node.Fleet) error {
	for i, f := range d.setup.Options.Faults {
		for _, conn := range fleet.Conns {
			_, pauses := conn.Engine.(engine.Pauser)
			_, partitions := conn.Engine.(engine.Partitioner)
			switch {
			case f.Action == fault.Pause && !pauses, f.Action == fault.Partition && !partitions:
				return badInput("--fault %s: the %s engine can't do a %s; use Docker", d.request.Faults[i], conn.Machine.Engine.Kind, f.Action)
			case f.Action == fault.Partition && (d.setup.HostNetwork || len(fleet.Conns) > 1):
				return badInput("--fault %s: a partition needs a private network, so one machine and no --network host; pause freezes a replica anywhere", d.request.Faults[i])
			}
		}
	}
	return nil
}
