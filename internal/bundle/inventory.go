package bundle

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// maxInventorySize is enough for about a million packages.
const maxInventorySize = 128 << 20

var errLargeInventory = report.Errorf(report.Failure, "export the mirror in several selections, with --only", "the inventory is larger than the limit of 128 MiB")

// Inventory gives the SHA-256 of each package that a mirror needs no copy of.
type Inventory map[provider.Address]map[provider.Version]map[provider.Platform]hashing.Digest

func (inv Inventory) add(a provider.Address, v provider.Version, p provider.Platform, digest hashing.Digest) {
	if inv[a] == nil {
		inv[a] = map[provider.Version]map[provider.Platform]hashing.Digest{}
	}
	if inv[a][v] == nil {
		inv[a][v] = map[provider.Platform]hashing.Digest{}
	}
	inv[a][v][p] = digest
}

func (inv Inventory) each(visit func(provider.Address, provider.Version, provider.Platform, hashing.Digest)) {
	for a, versions := range inv {
		for v, platforms := range versions {
			for p, digest := range platforms {
				visit(a, v, p, digest)
			}
		}
	}
}

// Len is the number of packages.
func (inv Inventory) Len() (n int) {
	inv.each(func(provider.Address, provider.Version, provider.Platform, hashing.Digest) { n++ })
	return n
}

// inventoryDocument is an inventory file, and the inventory in a bundle.
type inventoryDocument struct {
	Format int `json:"inventory_format"`
	// Packages is all that a bundle selected. What it has no zip for is its base.
	Packages Inventory `json:"packages"`
	// Earlier is the rest of what --since named, so that a chain forgets nothing.
	Earlier Inventory `json:"earlier,omitempty"`
}

// Encode returns the inventory as a file.
func (inv Inventory) Encode() ([]byte, error) { return inventoryDocument{Packages: inv}.encode() }

func (doc inventoryDocument) encode() ([]byte, error) {
	doc.Format = Format
	data, err := json.Marshal(doc)
	if len(data) >= maxInventorySize {
		return nil, errLargeInventory
	}
	return append(data, '\n'), err
}

func decodeInventory(file *io.SectionReader) (doc inventoryDocument, err error) {
	if file.Size() > maxInventorySize {
		return doc, errLargeInventory
	}
	data := make([]byte, file.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return doc, err
	}
	err = mirror.DecodeJSON(data, &doc)
	if newer := checkFormat(doc.Format); newer != nil {
		return doc, newer
	}
	if err == nil && (doc.Format != Format || doc.Packages == nil) {
		err = errors.New(`it lacks "inventory_format" or "packages"`)
	}
	if err != nil {
		return doc, report.Errorf(report.Mistake, "write one on the far side with `mirrorform export --inventory`", "it is no inventory: %v", err)
	}
	return doc, nil
}

// Load adds what an earlier bundle or an inventory file names.
func (inv Inventory) Load(ctx context.Context, path string) error {
	doc, err := loadInventory(ctx, path)
	if err != nil {
		return new(report.From(err, report.Problem{Location: path}))
	}
	doc.Earlier.each(inv.add)
	doc.Packages.each(inv.add)
	return nil
}

func loadInventory(ctx context.Context, path string) (inventoryDocument, error) {
	in, err := openInput(path)
	if err != nil {
		return inventoryDocument{}, err
	}
	defer in.Close()
	start := make([]byte, 64)
	if _, _ = in.ReadAt(start, 0); bytes.HasPrefix(bytes.TrimLeft(start, " \t\r\n\ufeff"), []byte("{")) { // a short file is judged below
		return decodeInventory(in.whole())
	}
	b, err := read(ctx, path, in)
	if err != nil {
		return inventoryDocument{}, err
	}
	if b.sealed {
		return b.inventory()
	}
	inv, problems := TakeInventory(ctx, mirror.Open(b, mirror.Options{}), provider.Filter{})
	if len(problems) > 0 {
		return inventoryDocument{}, &problems[0]
	}
	return inventoryDocument{Packages: inv}, nil
}

// TakeInventory lists what a mirror holds or has pruned. A zip that is missing
// or of the wrong size is left out, so that the next delta brings it again.
func TakeInventory(ctx context.Context, m *mirror.Mirror, only provider.Filter) (Inventory, report.Problems) {
	var problems report.Collector
	var mu sync.Mutex
	inv := Inventory{}
	addresses, err := m.Providers(ctx)
	if err != nil {
		problems.Add(report.From(err, report.Problem{Location: m.Location()}))
	}
	parallel.Do(transfer.Versions, addresses, func(a provider.Address) {
		if !only.Matches(a) {
			return
		}
		editor, err := m.Edit(ctx, a)
		if err != nil {
			problems.Add(report.From(err, report.Problem{Location: m.Location(), Provider: a}))
			return
		}
		mu.Lock()
		defer mu.Unlock()
		inv.addHoldings(editor)
	})
	return inv, problems.Problems()
}

func (inv Inventory) addHoldings(editor *mirror.Editor) {
	record := editor.Record()
	for v, release := range record.Releases {
		note := func(p provider.Platform) {
			for _, h := range release.KnownHashes(p) {
				if digest, ok := h.Digest(); ok {
					inv.add(record.Provider, v, p, digest)
				}
			}
		}
		for p := range release.Packages {
			if release.State != mirror.Listed || editor.Holding(v, p) != mirror.Damaged {
				note(p)
			}
		}
		for p := range release.Tombstones {
			if release.State != mirror.Listed {
				note(p)
			}
		}
	}
}
