package registry

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// toolsOnlyService declares tools and prompts, and never responds to prompts/list.
type toolsOnlyService struct{ mcp.Service }

func (toolsOnlyService) Describe(context.Context) (mcp.Description, error) {
	return mcp.Description{Capabilities: rawjson.MustParse(`{"tools":{},"prompts":{}}`)}, nil
}

func (toolsOnlyService) Call(ctx context.Context, request mcp.Request) (rawjson.Value, error) {
	if request.Method == mcp.ToolsList {
		return rawjson.MustParse(`{"tools":[{"name":"lookup"}]}`), nil
	}
	<-ctx.Done()
	return rawjson.Value{}, context.Cause(ctx)
}

func TestFetchListingPromptTimeoutKeepsTools(t *testing.T) {
	previous := &Listing{Definitions: []catalogue.Definition{
		catalogue.Define(pin.Tool, "removed", rawjson.Object()), catalogue.Define(pin.Prompt, "greeting", rawjson.Object()),
	}}
	listing, err := fetchListing(t.Context(), toolsOnlyService{}, previous, time.Millisecond)
	if listing == nil || err == nil {
		t.Fatalf("fetchOffer = %v, %v; expected both a listing and an error", listing, err)
	}
	var names []string
	for _, definition := range listing.Definitions {
		names = append(names, definition.Name)
	}
	if expected := []string{"", "lookup", "greeting"}; !slices.Equal(names, expected) {
		t.Errorf("names = %q, expected %q", names, expected)
	}
}
