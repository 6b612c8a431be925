# Everything that these targets install or write goes under build/.
LIBRARY := $(CURDIR)/build/library
export R_LIBS := $(LIBRARY)$(if $(R_LIBS),:$(R_LIBS))
JOBS ?= 2
SOURCES := DESCRIPTION NAMESPACE configure \
  $(shell find R inst src -type f ! -name '*.o' ! -name '*.so' ! -name '*.dll' ! -name Makevars)
INSTALLED := build/library/nnmix/DESCRIPTION

.PHONY: demo test test-cluster install package docs lint check check-conda check-arm \
  check-windows sanitize bench quality clean

demo: $(INSTALLED)
	@Rscript inst/examples/demo.R build/demo.png

# Some test files mostly wait, so there is one more process than cores.
test: $(INSTALLED)
	Rscript tools/install-missing.R test
	TESTTHAT_PARALLEL=true TESTTHAT_CPUS=$$(($(JOBS) + 1)) Rscript tools/run-tests.R $(if $(FILTER),'$(FILTER)')

test-cluster: $(INSTALLED)
	Rscript tools/install-missing.R test
	NNMIX_TESTS=cluster Rscript tools/run-tests.R $(if $(FILTER),'$(FILTER)')

package: $(INSTALLED)

$(INSTALLED): $(SOURCES)
	@mkdir -p build/library
	@MAKEFLAGS=-j$(JOBS) tools/install --library="$(LIBRARY)"

# Into R's own library, for everyday use.
install:
	@R_LIBS= MAKEFLAGS=-j$(JOBS) tools/install

docs:
	Rscript -e 'Rcpp::compileAttributes(); roxygen2::roxygenise(load_code = "source")'
	@# The bindings do not use Eigen, which is slow to compile and loud with warnings.
	sed -i.bak '/RcppEigen.h/d' src/RcppExports.cpp && rm src/RcppExports.cpp.bak

lint: $(INSTALLED)
	tools/lint

check: $(INSTALLED)
	tools/check

check-conda:
	tools/check-conda $(ONLY)

check-arm check-windows: $(INSTALLED)
	tools/$@

sanitize: $(INSTALLED)
	tools/sanitize

bench: $(INSTALLED)
	Rscript tools/install-missing.R bench
	NNMIX_PYTHON=$(PYTHON) Rscript inst/bench/speed.R $(SECTIONS)

quality: $(INSTALLED)
	Rscript tools/install-missing.R quality
	Rscript inst/bench/quality.R $(UCI) $(SECTIONS)

clean:
	rm -rf build
	./cleanup
