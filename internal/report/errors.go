package report

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
)

// Errorf makes an error that carries its severity and remedy.
func Errorf(severity Severity, remedy, format string, args ...any) error {
	return &Problem{Severity: severity, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

// From turns an error into a problem. What the error does not say itself is
// taken from context; its severity, failing both, is Failure.
func From(err error, context Problem) Problem {
	p := Problem{Message: err.Error()}
	if inner, ok := errors.AsType[*Problem](err); ok {
		p = *inner
		if err.Error() != inner.Error() { // wrapped: the text holds the inner's place and subject
			p = Problem{Severity: inner.Severity, Message: err.Error(), Answers: inner.Answers, Remedy: inner.Remedy}
		}
	}
	p.Severity = cmp.Or(p.Severity, context.Severity, Failure)
	p.At = cmp.Or(p.At, context.At)
	p.Provider = cmp.Or(p.Provider, context.Provider)
	p.Version = cmp.Or(p.Version, context.Version)
	p.Platform = cmp.Or(p.Platform, context.Platform)
	p.Location = cmp.Or(p.Location, context.Location)
	p.Remedy = cmp.Or(p.Remedy, context.Remedy)
	if p.Answers == nil {
		p.Answers = context.Answers
	}
	return p
}

// IsAlarm reports whether err is an integrity alarm.
func IsAlarm(err error) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Severity == Alarm
}

// DiskFull adds the way forward to an error that says the disk is full, and
// returns any other as it is.
func DiskFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return Errorf(Failure, "free some space and run again; nothing that was stored is lost", "%v", err)
	}
	return err
}
