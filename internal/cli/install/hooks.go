package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// All clients store hooks as {"hooks": {EVENT: [{"matcher": PATTERN, "hooks": [HANDLER]}]}}. These are
// the nesting depths of its parts.
const (
	groupDepth   = 3
	handlerDepth = groupDepth + 2
)

// registration is one of Sentinel's hooks in a settings file.
type registration struct {
	event                    string
	groupIndex, handlerIndex int
	group                    container
	value                    *hujson.Value
	handler                  handler
}

// listRegistrations returns Sentinel's hooks for event, in the order of the file.
func (f *settingsFile) listRegistrations(event string) (registrations []registration) {
	groups := f.getRoot().getMember("hooks").getMember(event)
	for groupIndex, groupItem := range groups.listItems() {
		group := container{groupItem.last.Value}
		for handlerIndex, handlerItem := range group.getMember("hooks").listItems() {
			var decoded handler
			decodeValue(container{handlerItem.last.Value}, &decoded)
			if strings.Contains(decoded.Command, failureMarker) {
				registrations = append(registrations, registration{event, groupIndex, handlerIndex, group, handlerItem.last, decoded})
			}
		}
	}
	return registrations
}

func (f *settingsFile) listAllRegistrations() (registrations []registration) {
	if hooks := f.getRoot().getMember("hooks"); hooks.hasKind('{') {
		for _, member := range hooks.listItems() {
			registrations = append(registrations, f.listRegistrations(member.first.Value.(hujson.Literal).String())...)
		}
	}
	return registrations
}

// coversAllCalls reports whether the hook runs, and is awaited, for every occurrence of its event.
func (r registration) coversAllCalls() bool {
	var matcher string
	decodeValue(r.group.getMember("matcher"), &matcher)
	var conditions struct {
		If    string
		Async bool
	}
	decodeValue(container{r.value.Value}, &conditions)
	return (matcher == "" || matcher == "*") && conditions.If == "" && !conditions.Async
}

// addHook makes expected the only hook of Sentinel's for event. It updates an existing hook in place,
// because Codex identifies the user's other hooks by their indexes.
func (f *settingsFile) addHook(event string, expected handler, original *receipt) error {
	registrations := f.listRegistrations(event)
	keptIndex := slices.IndexFunc(registrations, registration.coversAllCalls)
	if keptIndex < 0 {
		if err := f.appendGroup(event, expected, original); err != nil {
			return err
		}
	}
	for i, r := range slices.Backward(registrations) {
		if i != keptIndex {
			f.removeRegistration(r)
		} else if r.handler != expected {
			updated, err := f.style.encodeValue(expected, handlerDepth)
			if err != nil {
				return err
			}
			r.value.Value = updated.Value
		}
	}
	return nil
}

// appendGroup adds a group that has only the hook expected to event.
func (f *settingsFile) appendGroup(event string, expected handler, original *receipt) error {
	original.recordIfEmpty("", f.getRoot())
	hooks, err := f.ensureMember(f.getRoot(), "hooks", &hujson.Object{}, "/hooks", original)
	if err != nil {
		return err
	}
	groups, err := f.ensureMember(hooks, event, &hujson.Array{}, "/hooks/"+event, original)
	if err != nil {
		return err
	}
	group, err := f.style.encodeValue(map[string][]handler{"hooks": {expected}}, groupDepth)
	if err != nil {
		return err
	}
	groups.appendItem("", group, f.style, groupDepth)
	return nil
}

// ensureMember returns the member name of parent, and adds it with the value empty if it is missing.
func (f *settingsFile) ensureMember(parent container, name string, empty hujson.ValueTrimmed, pointer string, original *receipt) (container, error) {
	index, member := parent.findMember(name)
	if index < 0 {
		parent.appendItem(name, hujson.Value{Value: empty}, f.style, strings.Count(pointer, "/"))
		return container{empty}, nil
	}
	if !member.hasKind(empty.Kind()) {
		return container{}, fmt.Errorf("%s: %s has the wrong type; expected a value such as %s", f.path, pointer, hujson.Value{Value: empty})
	}
	original.recordIfEmpty(pointer, member)
	return member, nil
}

func (r *receipt) recordIfEmpty(pointer string, c container) {
	if len(c.listItems()) == 0 {
		_, r.EmptyContainers[pointer] = splitComments(*c.getClosingExtra())
	}
}

// removeRegistration removes a hook, and its group if that has no other.
func (f *settingsFile) removeRegistration(r registration) {
	if handlers := r.group.getMember("hooks"); len(handlers.listItems()) > 1 {
		handlers.removeItem(r.handlerIndex)
	} else {
		f.getRoot().getMember("hooks").getMember(r.event).removeItem(r.groupIndex)
	}
}

// removeHooks removes Sentinel's hooks, and the containers that were added for them. It reports whether
// the document is left without settings and comments.
func (f *settingsFile) removeHooks(original *receipt) (isEmpty bool) {
	root := f.getRoot()
	hooksIndex, hooks := root.findMember("hooks")
	for registrations := f.listAllRegistrations(); len(registrations) > 0; registrations = f.listAllRegistrations() {
		r := registrations[0]
		f.removeRegistration(r)
		if eventIndex, groups := hooks.findMember(r.event); original.restoreContainer("/hooks/"+r.event, groups) {
			hooks.removeItem(eventIndex)
		}
	}
	if original.restoreContainer("/hooks", hooks) {
		root.removeItem(hooksIndex)
	}
	original.restoreContainer("", root)
	return strings.Join(strings.Fields(f.root.String()), "") == "{}"
}

// restoreContainer restores the whitespace of c if it is empty and was so originally. It reports
// whether c is empty and can be removed.
func (r *receipt) restoreContainer(pointer string, c container) (isRemovable bool) {
	if len(c.listItems()) > 0 {
		return false
	}
	comments, _ := splitComments(*c.getClosingExtra())
	space, wasEmpty := r.EmptyContainers[pointer]
	if wasEmpty && hujson.Extra(comments+space).IsValid() {
		*c.getClosingExtra() = hujson.Extra(comments + space)
	}
	return !wasEmpty && comments == ""
}
