package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/tree"
)

const differs = "so h1 will differ from the lock file"

// unpacked is one folder under examination.
type unpacked struct {
	run *auditor
	*item
	files []hashing.File
}

// checkUnpacked checks a folder by itself and, if there is one, against the mirror's package.
func (r *auditor) checkUnpacked(ctx context.Context, it *item) (err error) {
	u := &unpacked{run: r, item: it}
	if u.files, err = tree.Files(it.dir); errors.Is(err, fs.ErrPermission) {
		return err
	} else if err != nil {
		return report.Errorf(report.Alarm, u.remedy(), "%v", err)
	}
	var original []hashing.File
	same := false
	if it.reference != nil {
		if original, same, err = u.compare(ctx); err != nil {
			return err
		}
	}
	program, found := tree.Executable(it.address, u.files)
	for _, file := range u.files {
		if tree.IsDistributionZip(file.Name) && !same && !slices.ContainsFunc(original, named(file.Name)) {
			u.reportZip(file, file.Name == program.Name)
		}
	}
	switch {
	case !found && original == nil:
		u.alarm(".", u.remedy(), "it has no provider executable, a top-level file named %s", it.address.ExecutableName())
	case found && !tree.IsDistributionZip(program.Name) && !tree.CanRun(program, it.platform):
		u.alarm(program.Name, "run `chmod +x "+quoted(filepath.Join(it.dir, program.Name))+"`", "%s is not executable, so clients cannot start the provider", program.Name)
	}
	return nil
}

func named(name string) func(hashing.File) bool {
	return func(f hashing.File) bool { return f.Name == name }
}

func (u *unpacked) reportZip(file hashing.File, runs bool) {
	message := "this zip was left in the folder, " + differs
	if runs {
		message = "this zip was left in the folder and Terraform will try to run it"
	}
	u.alarm(file.Name, "delete it", "%s", message)
}

// compare reports how the folder differs from the mirror's package, and returns
// that package's files if it had to read them. The mirror's h1: is not signed,
// so only the zip can make a folder verified.
func (u *unpacked) compare(ctx context.Context) (original []hashing.File, same bool, err error) {
	h1, err := tree.Hash(ctx, u.dir, u.files)
	if err != nil {
		return nil, false, err
	}
	same = slices.Contains(u.reference.Hashes(), h1)
	switch {
	case same && (!u.trusted || u.run.Quick):
		return nil, true, nil
	case u.run.Quick && u.reference.Adopted != nil:
		return nil, false, report.Errorf(report.Failure, "verify without --quick", "the mirror does not list the folder's %s, and only its zip can tell", h1)
	case u.run.Quick:
		u.alarm(".", "verify without --quick to learn which files differ", "it hashes to %s instead of %s", h1, u.reference.H1)
		return nil, false, nil
	}
	contents, _, err := u.run.takeReference(ctx, u.item)
	if err != nil {
		return nil, false, err
	}
	u.reportDifferences(contents.Files)
	return contents.Files, h1 == contents.DirH1, nil
}

func (u *unpacked) reportDifferences(original []hashing.File) {
	extra := make(map[string]hashing.Digest, len(u.files))
	for _, file := range u.files {
		extra[file.Name] = file.Digest
	}
	for _, file := range original {
		if digest, has := extra[file.Name]; !has {
			u.alarm(file.Name, u.remedy(), "%s is missing, %s", file.Name, differs)
		} else if digest != file.Digest {
			u.alarm(file.Name, u.remedy(), "%s was changed, %s", file.Name, differs)
		}
		delete(extra, file.Name)
	}
	for name := range extra {
		if !tree.IsDistributionZip(name) {
			u.alarm(name, "delete it", "%s is not part of the package, %s", name, differs)
		}
	}
}

func (u *unpacked) remedy() string {
	from := "LOCATION"
	if u.run.Against != nil {
		from = quoted(u.run.Against.Location())
	}
	return fmt.Sprintf("delete the folder and run init again, or run `mirrorform unpack --mirror %s -o %s --only %s --platform %s`",
		from, quoted(u.run.dir), u.address, u.platform)
}

func (u *unpacked) alarm(name, remedy, format string, args ...any) {
	u.broken = true
	problem := u.of(u.address)
	problem.Severity, problem.At.File = report.Alarm, filepath.Join(u.dir, filepath.FromSlash(name))
	problem.Message, problem.Remedy = fmt.Sprintf(format, args...), remedy
	u.run.Add(problem)
}
