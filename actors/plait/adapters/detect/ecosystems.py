"""The ecosystems that Plait knows, one row each. Their lock files and package caches are tables of their own."""

from typing import Literal, NamedTuple

from plait.adapters.detect import node, python
from plait.adapters.detect.rules import Rule, when, when_keys, wrapped


class Ecosystem(NamedTuple):
    """In `checks` and in `setups`, the first rule that fits gives the command. `role` says when the row is used:

    - main: always.
    - beside: with a check, if `program` is installed or no earlier row has a check; with only a setup, if no earlier
      row was used. Such a manifest is often there for a side task, as a Gemfile is for a project's website.
    - fallback: if no earlier row has a check. Such a tool often just calls the others.
    """

    role: Literal["main", "beside", "fallback"]
    manifests: tuple[str, ...]  # glob patterns; with none, the rules alone decide
    checks: tuple[Rule, ...]
    setups: tuple[Rule, ...] = ()
    program: str = ""
    unless: tuple[str, ...] = ()  # manifests that describe the same code to another tool
    outputs: tuple[tuple[str, str], ...] = ()  # a build folder's name, and a file inside that proves it is one


_GRADLE = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
_DOTNET = ("*.sln", "*.slnx", "*.csproj", "*.fsproj", "*.vbproj")
_SPECS = (".rspec", "spec/*_spec.rb", "spec/*/*_spec.rb", "spec/spec_helper.rb")
_RAKE_TEST = r"TestTask|^\s*task[ (]+(:test\b|test:|[\"']test[\"'])"
_MINITESTS = ("test/*_test.rb", "test/*/*_test.rb", "test/test_*.rb")
_LOAD_MINITESTS = """ruby -Ilib -Itest -e 'Dir["./test/**/{*_test,test_*}.rb"].sort.each { |file| require file }'"""
_PHPUNIT = ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")
_CMAKE_BUILD = "cmake -S . -B build && cmake --build build"
_CMAKE_TESTS = r"(?i)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))"
_JUST_TEST = r"^(@?test( +([*]\S+|\$?[\w-]+=\S+))* *:(?!=)|alias +test *:=)"  # with no required argument
_MAKE_TEST = r"^([\w./-]+ +)*test( +[\w./-]+)* *::?(?![:=])"

ECOSYSTEMS = (
    Ecosystem("main", (), (python.check,), (python.setup,)),  # tests alone make a Python project
    Ecosystem("main", ("package.json",), (node.check,), (node.setup,)),
    Ecosystem(
        "main",
        ("Cargo.toml",),
        # Beside a root package, plain `cargo test` leaves the other members out.
        (when_keys("cargo test --workspace", "Cargo.toml", "workspace", "package"), when("cargo test", "Cargo.toml")),
        (when("cargo fetch --locked", "Cargo.lock"),),
        outputs=(("target", ".rustc_info.json"),),
    ),
    Ecosystem("main", ("go.mod",), (when("go test ./...", "go.mod"),), (when("go mod download", "go.sum"),)),
    Ecosystem(
        "beside",
        ("pom.xml",),
        (wrapped("mvn", "mvnw", "-B -q test"),),
        program="java",
        outputs=(("target", "maven-status/*/*/*/*.lst"),),
    ),
    Ecosystem(
        "beside",
        _GRADLE,
        (wrapped("gradle", "gradlew", "--no-daemon --console=plain test"),),
        program="java",
        unless=("pom.xml",),
        outputs=(
            ("build", "tmp/*/previous-compilation-data.bin"),
            ("build", "reports/*/*.html"),
            (".gradle", "*/gc.properties"),
        ),
    ),
    Ecosystem(
        "beside",
        _DOTNET,
        # `dotnet test` alone would not build a project that no test uses.
        (when("dotnet build {file} && dotnet test {file} --no-build", *_DOTNET),),
        (when("dotnet restore {file}", *_DOTNET),),
        program="dotnet",
        outputs=(("obj", "project.assets.json"), ("Debug", "*/*.deps.json"), ("Release", "*/*.deps.json")),
    ),
    Ecosystem(
        "beside",
        ("Gemfile",),
        (
            when("bundle exec rspec", *_SPECS),
            when("bundle exec rails test", "test/test_helper.rb", contains="rails/test_help"),
            when("bundle exec rake test", "Rakefile", contains=_RAKE_TEST),
            when(f"bundle exec {_LOAD_MINITESTS}", *_MINITESTS),
        ),
        (when("bundle install", "Gemfile"),),
        program="bundle",
    ),
    Ecosystem(
        "beside",
        ("composer.json",),
        (
            when_keys("composer run-script --timeout=0 test", "composer.json", "scripts.test"),
            when_keys("vendor/bin/pest", "composer.json", "require-dev.pestphp/pest"),
            when("composer exec phpunit", *_PHPUNIT),
        ),
        (when("composer install --no-interaction", "composer.json"),),
        program="composer",
        outputs=(("vendor", "composer/installed.json"),),
    ),
    Ecosystem(
        "fallback",
        ("CMakeLists.txt",),
        (
            when(
                f"{_CMAKE_BUILD} && ctest --test-dir build --output-on-failure", "CMakeLists.txt", contains=_CMAKE_TESTS
            ),
        ),
        outputs=tuple((name, "CMakeCache.txt") for name in ("build", "build[-_]*", "_build", "cmake-build-*")),
    ),
    Ecosystem(
        "fallback",
        (),
        (
            when("just test", "justfile", "Justfile", ".justfile", contains=_JUST_TEST),
            when("make test", "GNUmakefile", "makefile", "Makefile", contains=_MAKE_TEST),
            when("rake test", "Rakefile", contains=_RAKE_TEST),
            when(_CMAKE_BUILD, "CMakeLists.txt"),
        ),
    ),
)
