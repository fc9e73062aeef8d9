package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/mirrorform/mirrorform/internal/report"
)

// listInputs are the inputs that take one value on each line.
var listInputs = []string{"ca-file", "directories", "key", "only", "platform", "targets"}

// actionInputs holds the lines of each input that is not empty, by its name in lower case.
type actionInputs map[string][]string

// parseActionInputs reads the runner's toJSON(inputs).
func parseActionInputs(document string) (actionInputs, error) {
	var given map[string]string
	if err := json.Unmarshal([]byte(document), &given); err != nil {
		return nil, mistake("run this command through action.yml", "cannot read the action's inputs: %v", err)
	}
	inputs := actionInputs{}
	for name, text := range given {
		name = strings.ToLower(name)
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" {
				inputs[name] = append(inputs[name], line)
			}
		}
	}
	return inputs, nil
}

// command is the input that says what the others mean, in lower case.
func (in actionInputs) command() string { return strings.ToLower(strings.Join(in["command"], " ")) }

// apply gives each input to the flag of the same name, so that it is read as on
// the command line but can never be taken for another flag. The error is a
// report.Problems with every mistake.
func (in actionInputs) apply(flags *pflag.FlagSet) error {
	var mistakes report.Problems
	note := func(remedy, format string, args ...any) {
		mistakes = append(mistakes, report.Problem{Severity: report.Mistake, Message: fmt.Sprintf(format, args...), Remedy: remedy})
	}
	for _, name := range slices.Sorted(maps.Keys(in)) {
		flag := flags.Lookup(name)
		switch {
		case flag == nil:
			note("correct or remove it under `with:`; action.yml lists the inputs", "%s has no input %q", flags.Name(), name)
		case len(in[name]) > 1 && !slices.Contains(listInputs, name):
			note("give it one value", "the input %s has %d lines", name, len(in[name]))
		default:
			for _, line := range in[name] {
				// A bucket would take the second location for a part of the first one's prefix.
				if strings.Count(line, "://") > 1 {
					note("write `"+name+": |` and then one on each line", "the input %s has several locations on one line", name)
				} else if err := flag.Value.Set(line); err != nil {
					note(inputRemedy(flag, err), "the input %s cannot be %.80q", name, line)
				}
			}
		}
	}
	if len(mistakes) > 0 {
		return mistakes
	}
	return nil
}

func inputRemedy(flag *pflag.Flag, err error) string {
	switch flag.Value.Type() {
	case "bool":
		return "write true or false"
	case "int":
		return "write a whole number"
	case "duration":
		return "write a duration such as 90s"
	}
	return err.Error()
}
