<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.quantscope.Quantscope</id>
  <name>Quantscope</name>
  <summary>Quantize neural-network weights</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>GPL-3.0-or-later</project_license>
  <description>
    <p>
      Open a model, move the bit width or the block size, and see the error, scales and packed bytes
      of every layer follow. Then export a file that your runtime loads.
    </p>
    <p>
      It opens safetensors, PyTorch, GGUF, Keras, HDF5, NumPy, ONNX and XGBoost files, and writes
      models for llama.cpp, transformers and other runtimes.
    </p>
  </description>
  <launchable type="desktop-id">quantscope.desktop</launchable>
  <provides>
    <binary>quantscope</binary>
    <binary>quantscope-cli</binary>
  </provides>
  <content_rating type="oars-1.1"/>
  <releases>
    <release version="0.1.0" date="2026-12-25"/>
  </releases>
</component>
