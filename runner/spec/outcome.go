package spec

import "fmt"

// Quorum says which replicas of a role must succeed.
type Quorum int

// The quorums.
const (
	All   Quorum = iota
	First        // index 0
	Any
)

// Success names the role whose success ends the job, and whose running makes the job Running.
func (j *Job) Success() (role string, need Quorum) { return j.kind().success(j) }

// Tolerates reports whether the job goes on after a final failure in that role.
func (j *Job) Tolerates(role string) bool {
	return !j.knows(role) || (role == roleWorker && j.DynamicWorker)
}

// SurvivesEviction reports whether the operator makes a new pod for an evicted
// replica of that role. Otherwise the job fails: a pod that is being deleted
// counts as failed, and each kind has its own rule for a failed pod.
func (j *Job) SurvivesEviction(role string) bool {
	restart := j.Role(role).Restart
	switch j.kind().(type) {
	case tfJob:
		return j.Tolerates(role)
	case xgboostJob:
		return restart == RestartExitCode
	}
	return restart != RestartNever
}

// WaitsFor names the replica that must be ready before a role's regular containers start.
func (j *Job) WaitsFor(role string) (Replica, bool) {
	if j.kind().traits().workersAwait && role == roleWorker && j.count(roleMaster) > 0 {
		return Replica{Role: roleMaster}, true
	}
	return Replica{}, false
}

// Selector is the selector in a role's replicaStatuses, or "" for a kind that has none.
func (j *Job) Selector(role string) string {
	if !j.kind().traits().selectors {
		return ""
	}
	return j.roleLabels(role).String()
}

// Outcome is something that the operator records as a condition of the job.
type Outcome int

// The outcomes.
const (
	Created Outcome = iota
	Running
	Restarting
	Succeeded
	ReplicaFailed
	PermanentExit // an exit code that the ExitCode policy doesn't retry
	BackoffLimit
	Deadline
	Suspended
	Resumed
)

// Condition gives the operator's reason and message for an outcome. Where the
// outcome is about failed replicas, role is theirs and count is their number.
func (j *Job) Condition(o Outcome, role string, count int) (reason, message string) {
	roleType := role
	if r := j.Role(role); r != nil {
		roleType = r.Type
	}
	var word string
	switch o {
	case Created:
		word, message = "Created", fmt.Sprintf("%s %s is created.", j.Kind, j.Name)
	case Running:
		word, message = "Running", j.kind().message(j, o, roleType, count)
	case Restarting:
		word, message = "Restarting", fmt.Sprintf("job %s is restarting because %s replica(s) failed.", j.Name, roleType)
	case Succeeded:
		word, message = "Succeeded", j.kind().message(j, o, roleType, count)
	case ReplicaFailed:
		word, message = "Failed", j.kind().message(j, o, roleType, count)
	case PermanentExit:
		word, message = "Failed", fmt.Sprintf("job %q is failing because %q replica(s) failed.", j.Name, roleType)
	case BackoffLimit:
		word, message = "Failed", fmt.Sprintf("Job %s has failed because it has reached the specified backoff limit", j.Name)
	case Deadline:
		word, message = "Failed", fmt.Sprintf("Job %s has failed because it was active longer than specified deadline", j.Name)
	case Suspended:
		word, message = "Suspended", fmt.Sprintf("%s %s is suspended.", j.Kind, j.Name)
	case Resumed:
		word, message = "Resumed", fmt.Sprintf("%s %s is resumed.", j.Kind, j.Name)
	}
	return j.Kind + word, message
}

// progressMessage words Running and Succeeded for a TFJob, and for any job without a Master.
func progressMessage(j *Job, o Outcome) string {
	if o == Running {
		return fmt.Sprintf("%s %s/%s is running.", j.Kind, j.Namespace, j.Name)
	}
	return fmt.Sprintf("%s %s/%s successfully completed.", j.Kind, j.Namespace, j.Name)
}
