# Popular packages of PyPI's. Each is the whole of a recipe, with no Python, checks or target stated.
# Its line of Python does real work, and fails on a wrong answer.
xgboost: >-
  import xgboost as x; assert x.train({}, x.DMatrix([[0], [1]], [0, 1]), 2).num_boosted_rounds() == 2
catboost: >-
  import catboost as c; assert c.CatBoostRegressor(iterations=2).fit([[0], [1]], [0, 1]).tree_count_ == 2
spacy: >-
  import spacy; assert len(spacy.blank("en")("Two words.")) == 3
gensim: >-
  import gensim; assert len(gensim.models.Word2Vec([["a", "b"]], min_count=1).wv) == 2
statsmodels: >-
  import statsmodels.api as s; assert round(s.OLS([2, 4], [1, 2]).fit().params[0]) == 2
shap: >-
  import shap, numpy; assert shap.Explainer(lambda x: x.sum(1), numpy.zeros((1, 2)))(numpy.ones((1, 2))).values.sum() == 2
onnx: >-
  import onnx.numpy_helper as h, numpy; assert h.from_array(numpy.ones(3)).dims == [3]
datasets: >-
  import datasets; assert datasets.Dataset.from_dict(dict(a=[1, 2])).num_rows == 2
mlflow: >-
  import mlflow; assert mlflow.entities.Param("a", "1").to_proto().value == "1"
ray: >-
  import ray; assert ray.JobID.from_int(7).hex() == "07000000"
scikit-image: >-
  import skimage.measure as m, numpy; assert m.label(numpy.eye(3)).max() == 1
cvxpy: >-
  import cvxpy as c; x = c.Variable(); assert round(c.Problem(c.Minimize(x), [x >= 3]).solve()) == 3
polars: >-
  import polars; assert polars.Series([1, 2]).sum() == 3
duckdb: >-
  import duckdb; assert duckdb.sql("select 6 * 7").fetchall() == [(42,)]
geopandas: >-
  import geopandas as g; assert g.GeoSeries.from_wkt(["LINESTRING (0 0, 3 4)"]).length[0] == 5
gradio: >-
  import gradio; assert gradio.Number().preprocess(3) == 3
streamlit: >-
  from streamlit.testing.v1 import AppTest as A; assert A.from_string("import streamlit; streamlit.text(42)").run(timeout=60).text[0].value == "42"
sqlalchemy: >-
  import sqlalchemy as s; assert s.create_engine("sqlite://").connect().scalar(s.text("select 42")) == 42
boto3: >-
  import boto3; assert "s3" in boto3.Session().get_available_services()
scrapy: >-
  import scrapy; assert scrapy.Selector(text="<b>42</b>").css("b::text").get() == "42"
