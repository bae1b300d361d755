package spec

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
