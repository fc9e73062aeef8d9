package tfconfig

import (
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/mirrorform/mirrorform/internal/hclfile"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

const fixCode = "correct that line; `terraform validate` or `tofu validate` says more"

// file is what one file of code or tests says about providers and modules. It
// is the same for both clients.
type file struct {
	// requiredAt has the place of each required_providers block.
	requiredAt []report.Position
	declared   []declaration
	uses       []use
	calls      []call
	// backend means that the file moves the state from its default place.
	backend bool
}

// declaration is an entry of required_providers.
type declaration struct {
	name, source string
	constraint   provider.Constraint
	at           report.Position
}

// use is a block that needs a provider.
type use struct {
	// kind is the block's type, and id tells it from others of its kind.
	kind, id string
	// name is the provider's local name; explicit if a provider argument gave it.
	name     string
	explicit bool
	// constraint is a provider block's legacy version argument.
	constraint *provider.Constraint
	at         report.Position
}

// call is a module block.
type call struct {
	name string
	// source and version are nil when absent, and empty when computed.
	source, version *string
	at              report.Position
}

func blocks(labels map[string]int) *hcl.BodySchema {
	schema := &hcl.BodySchema{}
	for kind, count := range labels {
		schema.Blocks = append(schema.Blocks, hcl.BlockHeaderSchema{Type: kind, LabelNames: []string{"type", "name"}[2-count:]})
	}
	return schema
}

var (
	codeSchema      = blocks(map[string]int{"terraform": 0, "provider": 1, "module": 1, "import": 0, "check": 1, "resource": 2, "data": 2, "ephemeral": 2, "action": 2})
	testSchema      = blocks(map[string]int{"provider": 1, "run": 1})
	terraformSchema = blocks(map[string]int{"required_providers": 0, "backend": 1, "cloud": 0, "state_store": 1})
	checkSchema     = blocks(map[string]int{"data": 2})
	runSchema       = blocks(map[string]int{"module": 0})
)

func (f *Finder) file(path string, schema *hcl.BodySchema) (*file, error) {
	return f.files.Get(path, func() (*file, error) {
		body, err := parse(path)
		if err != nil {
			return nil, err
		}
		var d decoder
		d.body(body, schema)
		if d.diags.HasErrors() {
			return nil, hclfile.Problem(d.diags, fixCode)
		}
		return &d.file, nil
	})
}

func parse(path string) (hcl.Body, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, unreadable(err)
	}
	body, diags := hclfile.Parse(path, data)
	if diags.HasErrors() {
		return nil, hclfile.Problem(diags, fixCode)
	}
	return body, nil
}

type decoder struct {
	file
	diags hcl.Diagnostics
}

// content ignores what the schema does not name, so that newer syntax passes.
func (d *decoder) content(body hcl.Body, schema *hcl.BodySchema) *hcl.BodyContent {
	content, _, diags := body.PartialContent(schema)
	d.diags = append(d.diags, diags...)
	return content
}

func (d *decoder) attribute(body hcl.Body, name string) hcl.Expression {
	if attribute, ok := d.content(body, &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}}).Attributes[name]; ok {
		return attribute.Expr
	}
	return nil
}

func (d *decoder) errorf(at hcl.Range, format string, args ...any) {
	d.diags = append(d.diags, hclfile.Errorf(at, format, args...)...)
}

func (d *decoder) body(body hcl.Body, schema *hcl.BodySchema) {
	for _, block := range d.content(body, schema).Blocks {
		switch block.Type {
		case "terraform":
			d.body(block.Body, terraformSchema)
		case "check":
			d.body(block.Body, checkSchema)
		case "backend", "cloud", "state_store":
			d.backend = true
		case "required_providers":
			d.requiredProviders(block)
		case "provider":
			d.providerBlock(block)
		case "module":
			d.call(block.Labels[0], block)
		case "run":
			for _, module := range d.content(block.Body, runSchema).Blocks {
				d.call(block.Labels[0], module)
			}
		case "import":
			d.importBlock(block)
		default:
			d.resource(block, block.Labels[0], strings.Join(block.Labels, "."))
		}
	}
}

func (d *decoder) requiredProviders(block *hcl.Block) {
	d.requiredAt = append(d.requiredAt, hclfile.Position(block.DefRange))
	attributes, diags := block.Body.JustAttributes()
	d.diags = append(d.diags, diags...)
	for name, attribute := range attributes {
		entry := declaration{name: name, at: hclfile.Position(attribute.Range)}
		pairs, notObject := hcl.ExprMap(attribute.Expr)
		if notObject.HasErrors() {
			entry.constraint = d.constraint(attribute.Expr)
		}
		for _, pair := range pairs {
			switch key, _ := literal(pair.Key, nil); key {
			case "version":
				entry.constraint = d.constraint(pair.Value)
			case "source":
				if entry.source, _ = literal(pair.Value, nil); entry.source == "" {
					d.errorf(pair.Value.Range(), "a provider's source must be a plain string")
				}
			case "configuration_aliases":
			default:
				d.errorf(pair.Key.Range(), "a required_providers entry takes only source, version and configuration_aliases")
			}
		}
		d.declared = append(d.declared, entry)
	}
}

func (d *decoder) constraint(expr hcl.Expression) provider.Constraint {
	text, _ := literal(expr, nil)
	constraint, err := provider.ParseConstraint(text)
	if err != nil {
		d.errorf(expr.Range(), "%v", err)
	} else if constraint.String() == "" {
		d.errorf(expr.Range(), `a version constraint must be a plain string, such as "~> 1.2"`)
	}
	return constraint
}

func (d *decoder) providerBlock(block *hcl.Block) {
	alias, _ := literal(d.attribute(block.Body, "alias"), nil)
	u := use{kind: block.Type, id: block.Labels[0] + "." + alias, name: block.Labels[0], at: hclfile.Position(block.DefRange)}
	if version := d.attribute(block.Body, "version"); version != nil {
		u.constraint = new(d.constraint(version))
	}
	d.uses = append(d.uses, u)
}

func (d *decoder) resource(block *hcl.Block, resourceType, id string) {
	u := use{kind: block.Type, id: id, at: hclfile.Position(block.DefRange)}
	u.name, _, _ = strings.Cut(resourceType, "_")
	if expr := d.attribute(block.Body, "provider"); expr != nil {
		names := reference(expr)
		if len(names) == 0 {
			d.errorf(expr.Range(), "the provider argument must name a provider, as in aws.west")
			return
		}
		u.name, u.explicit = names[0], true
	}
	d.uses = append(d.uses, u)
}

// importBlock notes the target, as module.NAME.TYPE.NAME or TYPE.NAME.
func (d *decoder) importBlock(block *hcl.Block) {
	if names := reference(d.attribute(block.Body, "to")); len(names) >= 2 {
		d.resource(block, names[len(names)-2], strings.Join(names, "."))
	} else {
		d.errorf(block.DefRange, "the import block's `to` must name a resource")
	}
}

func (d *decoder) call(name string, block *hcl.Block) {
	text := func(attribute string) *string {
		expr := d.attribute(block.Body, attribute)
		if expr == nil {
			return nil
		}
		value, _ := literal(expr, &hcl.EvalContext{}) // with a context, JSON strings are templates too
		return &value
	}
	d.calls = append(d.calls, call{name, text("source"), text("version"), hclfile.Position(block.DefRange)})
}

// literal evaluates an expression to text, if it needs no more than ctx has.
func literal(expr hcl.Expression, ctx *hcl.EvalContext) (string, bool) {
	if expr == nil {
		return "", false
	}
	value, diags := expr.Value(ctx)
	if diags.HasErrors() {
		return "", false
	}
	value, err := convert.Convert(value, cty.String)
	if err != nil || value.IsNull() || !value.IsKnown() {
		return "", false
	}
	return value.AsString(), true
}

// reference returns the names in a reference such as a.b[each.key].c, which JSON
// and old code put in quotes.
func reference(expr hcl.Expression) (names []string) {
	if text, ok := literal(expr, nil); ok {
		expr, _ = hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	}
	var steps hcl.Traversal
	switch e := expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		steps = e.Traversal
	case *hclsyntax.RelativeTraversalExpr:
		names, steps = reference(e.Source), e.Traversal
	case *hclsyntax.IndexExpr:
		return reference(e.Collection)
	}
	for _, step := range steps {
		switch s := step.(type) {
		case hcl.TraverseRoot:
			names = append(names, s.Name)
		case hcl.TraverseAttr:
			names = append(names, s.Name)
		}
	}
	return names
}
