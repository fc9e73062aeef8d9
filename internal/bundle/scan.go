package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
)

const (
	blockSize   = 512
	maxNameSize = 1024
)

// entry is where a file's bytes are in the tar.
type entry struct {
	name         string
	offset, size int64
}

// scanner reads a tar's headers and documents, and skips over its zips.
type scanner struct {
	file    *io.SectionReader
	entries []entry
	// sealed is set for a tar that export wrote, and closed once its seal has been met.
	sealed, closed bool
	seal           seal
	buffer         []byte
}

// scan returns the files of a tar, sorted by name, and whether export wrote it.
func scan(ctx context.Context, file *io.SectionReader) (entries []entry, sealed bool, err error) {
	s := &scanner{file: file, seal: newSeal(), buffer: make([]byte, 64<<10)}
	reader := tar.NewReader(file)
	end, last := int64(0), ""
	for ctx.Err() == nil {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) && last != "" {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, false, s.unreadable(err, last, end)
		}
		e := entry{offset: s.position(), size: header.Size}
		if e.name, err = nameOf(header); err != nil {
			return nil, false, err
		}
		if end, last = e.offset, header.Name; header.Typeflag != tar.TypeReg {
			continue
		}
		if e.size > file.Size()-e.offset {
			return nil, false, damaged("it is cut short, in the middle of %s", e.name)
		}
		end += (e.size + blockSize - 1) / blockSize * blockSize
		if err := s.add(e, spool.Interruptible(ctx, reader)); err != nil {
			return nil, false, err
		}
	}
	if err := s.checkEnd(ctx, last, end); err != nil {
		return nil, false, err
	}
	slices.SortFunc(s.entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	for i := 1; i < len(s.entries); i++ {
		if s.entries[i].name == s.entries[i-1].name {
			return nil, false, refused(s.entries[i].name, "is there twice")
		}
	}
	return s.entries, s.sealed, nil
}

func (s *scanner) position() int64 {
	at, _ := s.file.Seek(0, io.SeekCurrent) // cannot fail
	return at
}

func (s *scanner) unreadable(err error, last string, at int64) error {
	_, ofDisk := errors.AsType[*fs.PathError](err)
	switch {
	case ofDisk:
		return err
	case last == "":
		return report.Errorf(report.Alarm, "name a file that `mirrorform export` wrote, or a tar of a mirror folder; decompress it if it is compressed",
			"it is no tar, or is damaged or cut short at its very start")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return damaged("it is cut short, after %s", last)
	}
	return damaged("it is damaged at byte %d, after %s", at, last)
}

func refused(name, why string) error {
	return report.Errorf(report.Alarm, "find out who made this file, and make it with `mirrorform export`; nothing was imported", "its entry %.200q %s", name, why)
}

var driveLetter = regexp.MustCompile(`^[A-Za-z]:`)

// nameOf returns an entry's clean name, if it is a file or folder that stays inside.
func nameOf(header *tar.Header) (string, error) {
	name, sparse := header.Name, false
	for key := range header.PAXRecords {
		sparse = sparse || strings.HasPrefix(key, "GNU.sparse.")
	}
	switch kind := header.Typeflag; {
	case kind == tar.TypeXGlobalHeader:
	case path.IsAbs(name) || driveLetter.MatchString(name) || strings.Contains(name, `\`) || slices.Contains(strings.Split(name, "/"), ".."):
		return "", refused(name, "would escape the mirror")
	case len(name) > maxNameSize || name == "":
		return "", refused(name, fmt.Sprintf("has no name, or one longer than %d bytes", maxNameSize))
	case kind == tar.TypeSymlink || kind == tar.TypeLink:
		return "", refused(name, fmt.Sprintf("is a link, to %.200q", header.Linkname))
	case kind != tar.TypeReg && kind != tar.TypeDir || sparse:
		return "", refused(name, "is no ordinary file")
	}
	return path.Clean(name), nil
}

func (s *scanner) add(e entry, body io.Reader) error {
	first := e.name == headName && e.offset == blockSize
	s.sealed, s.entries = s.sealed || first, append(s.entries, e)
	switch {
	case !s.sealed:
		return nil
	case s.closed:
		return refused(e.name, "was added after the bundle's end")
	case first || e.name == sealName:
		data, err := io.ReadAll(io.LimitReader(body, 64<<10))
		if err != nil {
			return err
		}
		if first {
			var h head
			_ = mirror.DecodeJSON(data, &h) // the seal finds damage
			s.seal.entry(e.name, e.size)
			s.seal.Write(data)
			return checkFormat(h.Format)
		}
		if s.closed = true; string(data) != s.seal.text() {
			return damaged("it is damaged: its documents and its list of files do not match its seal")
		}
	case s.seal.entry(e.name, e.size):
		_, err := io.CopyBuffer(s.seal, body, s.buffer)
		return err
	}
	return nil
}

// checkEnd makes sure that the tar is not cut between two entries, which a tar
// reader takes for its end, and that nothing follows it unread.
func (s *scanner) checkEnd(ctx context.Context, last string, end int64) error {
	for rest := spool.Interruptible(ctx, s.file); ; {
		n, err := rest.Read(s.buffer)
		if len(bytes.Trim(s.buffer[:n], "\x00")) > 0 {
			return damaged("it is damaged at byte %d, after %s: more follows what marks its end", end, last)
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
	}
	if s.file.Size() < end+2*blockSize || s.sealed && !s.closed {
		return damaged("it is cut short, after %s", last)
	}
	return nil
}
