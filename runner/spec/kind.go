package spec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// kinds are the kinds of job that tfrun runs. Each has a file of its own.
var kinds = []kind{tfJob{}, pyTorchJob{}, xgboostJob{}, jaxJob{}, paddleJob{}}

// kind is everything in which the operator treats one kind of job differently from another.
type kind interface {
	traits() traits
	// newSpec returns an empty spec to decode a manifest into.
	newSpec() kindSpec
	// specOf is the reverse of kindSpec.apply.
	specOf(j *Job, roles replicaSpecs, policy runPolicy) kindSpec

	success(j *Job) (role string, need Quorum)
	// env is what the operator appends to a regular container's environment.
	env(j *Job, r Replica, container string, peers peers) []corev1.EnvVar
	// message words the outcomes that each kind words itself: Running, Succeeded and ReplicaFailed.
	message(j *Job, o Outcome, roleType string, count int) string
}

// traits are a kind's names and defaults.
type traits struct {
	name      string
	rolesKey  string   // the field of the spec that holds the roles
	roleTypes []string // as the operator spells them
	deciders  string   // the roles that can end the job, in words
	container string
	portName  string
	port      int32
	restart   RestartPolicy

	exactRoles   bool // the operator refuses a role that is not spelt as in roleTypes
	serviceNames bool // peers are named with their namespace
	selectors    bool // replicaStatuses have a selector
	workerLeads  bool // with no other lead, worker 0 is labelled as the master
	workersAwait bool // workers start once the Master is ready
}

// kindSpec is the spec of a manifest of one kind, as it is written.
type kindSpec interface {
	// shared returns the parts that every kind has.
	shared() (replicaSpecs, *policies)
	// check applies the kind's own rules. job has been made from this spec.
	check(r *reader, job *Job, spec *place, roles rolePlaces)
	// apply copies the kind's own fields into the job.
	apply(j *Job)
}

// rolePlaces say where each role is written, by its lower-case name.
type rolePlaces map[string]*place

// kindNamed returns nil for a kind that tfrun doesn't run.
func kindNamed(name string) kind {
	for _, k := range kinds {
		if k.traits().name == name {
			return k
		}
	}
	return nil
}

// kind takes a Job that did not come from Load, and names no known kind, for a TFJob.
func (j *Job) kind() kind {
	if k := kindNamed(j.Kind); k != nil {
		return k
	}
	return tfJob{}
}

// roleType gives the operator's spelling of a role that is written in any letter case.
func (t traits) roleType(role string) (roleType string, known bool) {
	for _, roleType := range t.roleTypes {
		if strings.ToLower(roleType) == strings.ToLower(role) { //nolint:staticcheck // EqualFold also matches letters outside ASCII.
			return roleType, true
		}
	}
	return role, false
}
