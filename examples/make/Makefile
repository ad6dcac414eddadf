# `make` checks each program here, and checks it again only when something that it reads has changed.

NESALC ?= nesalc
STAMPS := $(patsubst %.nesal,build/%.ok,$(wildcard *.nesal))

.PHONY: all clean
all: $(STAMPS)

build/%.ok: %.nesal
	$(NESALC) check $< --certify --deny-warnings --cache build/cache --depfile $@.d
	@touch $@

clean:
	rm -rf build

-include $(STAMPS:=.d)
