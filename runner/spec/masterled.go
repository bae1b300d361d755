package spec

import "fmt"

// masterLed is what every kind but TFJob shares: a Master, if there is one, decides the job.
type masterLed struct{}

func (masterLed) success(j *Job) (string, Quorum) {
	if j.Role(roleMaster) != nil {
		return roleMaster, All
	}
	return roleWorker, All
}

func (masterLed) message(j *Job, o Outcome, roleType string, count int) string {
	lead, _ := j.Success()
	switch {
	case o == ReplicaFailed:
		return fmt.Sprintf("%s %s is failed because %d %s replica(s) failed.", j.Kind, j.Name, count, roleType)
	case lead != roleMaster:
		return progressMessage(j, o)
	case o == Running:
		return fmt.Sprintf("%s %s is running.", j.Kind, j.Name)
	default:
		return fmt.Sprintf("%s %s is successfully completed.", j.Kind, j.Name)
	}
}

// rank puts the workers after a single Master.
func rank(r Replica) int {
	if r.Role == roleWorker {
		return r.Index + 1
	}
	return r.Index
}

// checkOneMaster is for the kinds whose Master has rank 0.
func (r *reader) checkOneMaster(job *Job, roles rolePlaces) {
	master := job.Role(roleMaster)
	if master == nil {
		return
	}
	if at := roles[roleMaster].Key("replicas"); master.Replicas > 1 {
		r.refuse(at, "must be 1, since a %s has one Master; make the others Workers", job.Kind)
	} else if !at.Set() {
		r.warn(at, Changed, "is taken as 1, but a cluster refuses a Master that doesn't say so; add replicas: 1")
	}
}
