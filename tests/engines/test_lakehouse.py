"""Delta and Iceberg tables, and files in buckets. S3 is moto; the other stores are in memory."""

import os
import traceback
import uuid
from importlib.util import find_spec
from pathlib import Path

import pytest
from pyarrow import compute, csv, parquet
from support.cli import subdisc
from support.databases import fresh_name, require
from support.orders import plain_orders
from support.reading import load
from support.servers import PASSWORD, s3_server

import subdisc_sql as sd

pytestmark = pytest.mark.engines

CLASSES = {"target": "late", "ignore": ["copies", "cost"], "depth": 2, "top": 2}
ROWS = plain_orders()
KEPT = ROWS.filter(compute.field("size") != 5)


def rows_of(source):
    loaded = load(source)
    return sorted(zip(*map(loaded.values, ROWS.column_names), strict=True))


@pytest.fixture(scope="module", autouse=True)
def libraries():
    for name in ("deltalake", "pyiceberg", "s3fs", "moto"):
        require(find_spec(name), name)


@pytest.fixture(scope="module")
def s3(libraries):
    import s3fs

    with s3_server() as variables, pytest.MonkeyPatch.context() as patch:
        for name in [each for each in os.environ if each.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := fresh_name())
    return f"s3://{name}"


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


def delta_table(folder):
    """Its second version lacks some rows, which are still in its files."""
    from deltalake import DeltaTable, write_deltalake

    place, settings = f"{folder}/orders", {"aws_allow_http": "true"}
    write_deltalake(place, ROWS, partition_by=["region"], storage_options=settings)
    DeltaTable(place, storage_options=settings).delete("size = 5")
    return place


def iceberg_table(folder, tmp_path):
    from pyiceberg.catalog import load_catalog

    settings = {"type": "sql", "uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": folder}
    if "://" in folder:
        settings["py-io-impl"] = "pyiceberg.io.fsspec.FsspecFileIO"
    catalog = load_catalog("shop", **settings)
    catalog.create_namespace("sales")
    table = catalog.create_table("sales.orders", ROWS.schema)
    table.append(ROWS)
    table.delete("size = 5")
    return table


def test_a_delta_table_is_read_at_its_current_version(folder, tmp_path):
    place, store = delta_table(folder), tmp_path / "rules.duckdb"
    assert rows_of(place) == rows_of(KEPT)
    sd.mine(place, **CLASSES).save(store)
    assert sd.load(store).to_dict()["source_version"] == "1"


def test_an_iceberg_table_is_read_at_its_current_snapshot(folder, tmp_path):
    table = iceberg_table(folder, tmp_path)
    assert rows_of(table.location()) == rows_of(KEPT)
    assert rows_of(table.metadata.metadata_log[-1].metadata_file) == rows_of(ROWS)
    result = sd.mine(table.location(), query="SELECT region, size, late FROM orders", top=1)
    assert result.run.source_version == str(table.current_snapshot().snapshot_id)


def test_only_the_catalog_settles_rival_versions(tmp_path, monkeypatch):
    table = iceberg_table(str(tmp_path), tmp_path)
    (tmp_path / "sales/orders/metadata/00002-uncommitted.metadata.json").write_text("{}")
    with pytest.raises(sd.InputError, match="only its catalog knows"):
        load(table.location())
    monkeypatch.setattr("pyiceberg.catalog.load_catalog", {"shop": table.catalog}.get)
    assert rows_of("iceberg://shop/sales.orders") == rows_of(KEPT)


def test_a_version_hint_may_name_a_file(tmp_path):
    table = iceberg_table(str(tmp_path), tmp_path)
    earlier = table.metadata.metadata_log[-1].metadata_file.rpartition("/")[2]
    hint = tmp_path / "sales/orders/metadata/version-hint.text"
    for text in (earlier, earlier.removesuffix(".metadata.json") + "\n"):
        hint.write_text(text)
        assert rows_of(table.location()) == rows_of(ROWS)
    hint.write_text("00009-gone")
    with pytest.raises(sd.InputError, match="not there"):
        load(table.location())


@pytest.mark.parametrize("is_cleaned", [False, True])
def test_a_table_that_was_made_again_is_not_read_as_the_old_one(tmp_path, is_cleaned):
    old, metadata = iceberg_table(str(tmp_path), tmp_path), tmp_path / "sales/orders/metadata"
    for file in metadata.glob("0000[01]-*.json") if is_cleaned else ():
        file.unlink()
    old.catalog.drop_table("sales.orders")
    new = old.catalog.create_table("sales.orders", ROWS.schema)
    new.append(ROWS[:9])
    with pytest.raises(sd.InputError, match=f"made again.*{new.metadata_location[-50:]}$"):
        load(new.location())
    (metadata / "version-hint.text").write_text(old.metadata_location)
    with pytest.raises(sd.InputError, match="made again"):
        load(new.location())
    (metadata / "version-hint.text").write_text(new.metadata_location)
    assert rows_of(new.location()) == rows_of(ROWS[:9])


@pytest.mark.parametrize("table_format", ["DuckLake", "Hudi"])
def test_tables_whose_log_cannot_be_read_are_refused(tmp_path, table_format):
    (part := tmp_path / "orders/day=1").mkdir(parents=True)
    name = f"ducklake-{uuid.uuid4()}" if table_format == "DuckLake" else "a"
    parquet.write_table(ROWS, part / f"{name}.parquet")
    if table_format == "Hudi":
        (tmp_path / "orders/.hoodie").mkdir()
    for source in (tmp_path, part.parent, part, tmp_path / "**/*.parquet"):
        with pytest.raises(sd.InputError, match=f"a {table_format} table"):
            load(source)


def test_the_files_of_a_table_are_refused(folder, tmp_path):
    delta, iceberg = delta_table(folder), iceberg_table(folder, tmp_path).location()
    for table, part in [
        (delta, "*/*.parquet"),
        (delta, "region=north"),
        (iceberg, "data"),
        (iceberg, "**/*.parquet"),
    ]:
        with pytest.raises(sd.InputError, match=f"deleted rows. Name the table itself: {table}$"):
            load(f"{table}/{part}")
    with pytest.raises(sd.InputError, match="deleted rows"):
        load(folder)


def test_a_broken_table_gets_one_line(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / f"{0:020}.json").write_text("{")
    with pytest.raises(sd.InputError, match=r"^Cannot read the Delta table [^\n]*$"):
        load(tmp_path)


def test_files_folders_and_globs_in_a_bucket(s3, bucket, tmp_path):
    with s3.open(f"{bucket}/orders.csv", "wb") as file:
        csv.write_csv(ROWS, file)
    s3.get(f"{bucket}/orders.csv", copy := str(tmp_path / "orders.csv"))
    assert load(f"{bucket}/orders.csv").table == load(f"{bucket}/*.csv").table == load(copy).table
    parquet.write_to_dataset(ROWS, f"{bucket[5:]}/day=1/orders", ["region"], filesystem=s3)
    s3.pipe(f"{bucket}/day=1/orders/_temporary/0.parquet", b"unfinished")
    for source in ("day=1/orders", "day=1/orders/*/*.parquet"):
        assert rows_of(f"{bucket}/{source}") == rows_of(ROWS)
        assert len(load(f"{bucket}/{source}").types) == ROWS.num_columns
    with pytest.raises(sd.InputError, match=r"Cannot read s3://.*none.csv.*does not exist"):
        load(f"{bucket}/none.csv")


def test_outputs_go_to_a_bucket_and_no_secret_with_them(s3, bucket, tmp_path):
    source, store = f"{bucket}/orders.parquet", tmp_path / "rules.duckdb"
    parquet.write_table(ROWS, source[5:], filesystem=s3)
    outcomes = [
        subdisc("mine", source, "--store", store, "--report", f"{bucket}/r.html", "--show-sql"),
        subdisc("predict", source, "--store", store, "--output", f"{bucket}/scored.csv"),
        subdisc("predict", source, "--store", store, "--output", source),
    ]
    assert [outcome.code for outcome in outcomes] == [0, 0, 2]
    assert load(f"{bucket}/scored.csv").values("predicted").count("yes") > 0
    written = [outcomes, store.read_bytes(), s3.cat(f"{bucket}/r.html")]
    assert PASSWORD not in str(written)


@pytest.mark.parametrize("url", ["s3://key:{}@shop/a.csv", "s3://shop/a.csv?X-Amz-Signature={}"])
def test_a_url_with_a_secret_is_refused(s3, url):
    url = url.format(PASSWORD)
    with pytest.raises(sd.InputError, match="holds credentials") as failure:
        sd.mine(url)
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_the_other_stores(scheme, monkeypatch):
    from fsspec.implementations.memory import MemoryFileSystem

    class InMemory(MemoryFileSystem):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix(f"{scheme}://"))

    system = InMemory()
    monkeypatch.setattr("fsspec.core.url_to_fs", lambda url, **_: (system, url))
    result = sd.mine(ROWS, **CLASSES)
    result.predict(ROWS, output=f"{scheme}://shop/{scheme}/scored.parquet")
    assert rows_of(f"{scheme}://shop/{scheme}") == rows_of(ROWS)

    def refuse(*_, **__):
        raise OSError(f"403 for /shop/a?sig={PASSWORD} with key {PASSWORD}2")

    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", f"{PASSWORD}2")
    monkeypatch.setattr(system, "get_file", refuse)
    with pytest.raises(sd.InputError, match="403") as failure:
        load(f"{scheme}://shop/{scheme}")
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))


def test_a_question_mark_in_a_glob_is_no_credential(s3, bucket, tmp_path):
    parquet.write_table(ROWS, tmp_path / "part.parquet")
    for year in (2019, 2020, 2021):
        s3.put(str(tmp_path / "part.parquet"), f"{bucket}/year={year}/month=1/part.parquet")
    years = load(f"{bucket}/year=202?/month=1/*.parquet").values("year")
    assert sorted(years) == [2020] * len(ROWS) + [2021] * len(ROWS)


def test_a_delta_folder_may_have_a_percent_sign_in_its_name(tmp_path):
    Path(delta_table(tmp_path)).rename(tmp_path / "my%20orders")
    assert rows_of(str(tmp_path / "my%20orders")) == rows_of(KEPT)
